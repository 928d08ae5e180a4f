// The sweep for elements that name their own cells.
#include <bit>
#include <memory>
#include <stdexcept>
#include <vector>

#include "runtime/short_sums.hpp"
#include "runtime/sweep.hpp"

namespace fusedloss {
namespace {

// Each task fills a table of its own, which must be cheap beside the task's share of the elements.
size_t table_count(size_t size, size_t cells) {
  constexpr size_t most_tables = 16;
  const size_t affordable = std::max<size_t>(size / (64 * cells), size >= 8 * cells ? 2 : 1);
  return std::bit_floor(std::min({affordable, size / smallest_task + 1, most_tables}));
}

// A cell's fields lie together here, so that an element touches one cache line.
class GroupTable {
 public:
  GroupTable(const Job& job, const Groups& groups)
      : job_(job),
        groups_(groups),
        fields_(job.fields()),
        cells_(groups.count * groups.columns_each),
        table_(cells_ * fields_),
        reached_(cells_) {
    for_each_state(job.statistics, [&](Reducer reducer, size_t field) {
      if (reducer != Reducer::total) return;
      if (bundles_.empty() || bundles_.back().fields.size() == ShortSums::most_sums) {
        bundles_.push_back({{}, ShortSums(cells_), field == 0 && !job.data.is_weighted()});
      }
      if (field != 0 || job.data.is_weighted()) bundles_.back().fields.push_back(field);
    });
  }

  void add(Tile& tile, size_t start, size_t size) {
    const double* columns = groups_.columns ? tile.load(groups_.columns, grad) : nullptr;
    const Placed placed = job_.data.isa.common->place(tile.load(groups_.codes, hess), columns,
                                                      groups_.placement(), room_->cells, size);
    if (placed == Placed::outside) throw std::out_of_range("a group code is out of range");
    if (find_runs(size, placed == Placed::together)) {
      add_runs(tile);
    } else {
      look_ahead(start + size);
      scatter(tile, size);
    }
  }

  // Leaves the table empty for the next task.
  void move_to(States states) {
    for (Bundle& bundle : bundles_) {
      bundle.sums.drain([&](size_t cell, const auto& record) { take(bundle, cell, record); });
    }
    for (size_t cell = 0; cell < cells_; ++cell) {
      for (size_t field = 0; field < fields_; ++field) {
        states.data[field * states.stride + cell] =
            std::exchange(table_[cell * fields_ + field], 0);
      }
    }
  }

  // A group whose rows all weigh 0 still counts as seen.
  void mark_reached(bool* seen) const {
    for (size_t group = 0; group < groups_.count; ++group) {
      seen[group] = seen[group] || reached_[group * groups_.columns_each] != 0;
    }
  }

 private:
  // The totals that are scattered together. Without weights, the first one's count is the weight.
  struct Bundle {
    std::vector<size_t> fields;
    ShortSums sums;
    bool counts_weight;
  };

  struct Stretch {
    size_t cell, start, size;
  };

  struct Room {
    size_t cells[tile_size], places[tile_size];
    double values[ShortSums::most_sums * tile_size];
  };

  // Sorted labels put long runs of elements in one cell. False if the runs are short.
  bool find_runs(size_t size, bool only_one) {
    constexpr size_t most_runs = tile_size / 32;
    const size_t* const cells = room_->cells;
    runs_.clear();
    for (size_t start = 0, end = only_one ? size : 0; start < size; start = end) {
      if (runs_.size() == most_runs) return false;
      while (end < size && cells[end] == cells[start]) ++end;
      runs_.push_back({cells[start], start, end - start});
    }
    return true;
  }

  void add_runs(Tile& tile) {
    for (const Stretch& run : runs_) reached_[run.cell] = 1;
    size_t next = 0;
    for_each_state(job_.statistics, [&](Reducer reducer, size_t field) {
      const bool by_sum = runs_.size() == 1 && reducer == Reducer::total;
      const Values values = field == 0 ? tile.weights() : tile.evaluate(next++, !by_sum);
      for (const Stretch& run : runs_) {
        if (by_sum || (field == 0 && !job_.data.is_weighted())) {
          add_to(run.cell, field, by_sum ? values.sum : static_cast<double>(run.size));
          continue;
        }
        values.reduce(job_.data.isa, reducer,
                      [&]<class T>(const auto& kernels, const T* x, const T* w) {
                        if (reducer == Reducer::total) {
                          return add_to(run.cell, field,
                                        job_.data.isa.tiles<T>().sum(x + run.start, run.size));
                        }
                        kernels.add_columns(x + run.start, w != nullptr ? w + run.start : nullptr,
                                            run.size, 1, state_of(run.cell, field));
                      });
      }
    });
  }

  void scatter(Tile& tile, size_t size) {
    size_t next = 0;
    size_t filled = 0;
    auto bundle = bundles_.begin();
    for_each_state(job_.statistics, [&](Reducer reducer, size_t field) {
      const Values values = field == 0 ? tile.weights() : tile.evaluate(next++, true);
      if (reducer != Reducer::total) {
        for (size_t i = 0; i < size; ++i) room_->places[i] = room_->cells[i] * fields_;
        values.reduce(job_.data.isa, reducer,
                      [&](const auto& kernels, const auto* x, const auto* w) {
                        kernels.scatter(x, w, room_->places, size, table_.data() + field);
                      });
        return;
      }
      if (field != 0 || job_.data.is_weighted()) {
        double* const row = room_->values + filled++ * tile_size;
        if (values.singles != nullptr) std::copy_n(values.singles, size, row);
        if (values.doubles != nullptr) std::copy_n(values.doubles, size, row);
      }
      if (filled < bundle->fields.size()) return;
      scatter_totals(*bundle++, size);
      filled = 0;
      ahead_.clear();
    });
  }

  template <size_t Sums = ShortSums::most_sums>
  void scatter_totals(Bundle& bundle, size_t size) {
    if constexpr (Sums > 0) {
      if (bundle.fields.size() < Sums) return scatter_totals<Sums - 1>(bundle, size);
    }
    bundle.sums.add<Sums>(room_->values, {room_->cells, size}, ahead_,
                          [&](size_t cell, const auto& record) { take(bundle, cell, record); });
  }

  [[gnu::noinline]] void take(const Bundle& bundle, size_t cell, const ShortSums::Record& record) {
    reached_[cell] = 1;
    if (bundle.counts_weight) table_[cell * fields_] += record[0];
    for (size_t i = 0; i < bundle.fields.size(); ++i) add_to(cell, bundle.fields[i], record[1 + i]);
  }

  void look_ahead(size_t start) {
    ahead_.clear();
    if (start + tile_size > job_.data.layout.size()) return;
    const auto note = [&](const Operand& operand) {
      if (!operand || operand.ndim != 1) return;
      const ptrdiff_t stride = operand.axes[0].stride;
      ahead_.push_back({operand.data + static_cast<ptrdiff_t>(start) * stride, stride});
    };
    note(groups_.codes);
    for (const Operand& input : job_.data.inputs) note(input);
  }

  States state_of(size_t cell, size_t field) { return {&table_[cell * fields_ + field], 1}; }

  void add_to(size_t cell, size_t field, double value) {
    Sum total = Sum::load(state_of(cell, field));
    total.add(value);
    total.store(state_of(cell, field));
  }

  const Job& job_;
  const Groups& groups_;
  size_t fields_, cells_;
  std::vector<double> table_;
  std::vector<unsigned char> reached_;
  std::vector<Bundle> bundles_;
  std::vector<Stretch> runs_;
  std::vector<Ahead> ahead_;
  std::unique_ptr<Room> room_ = std::make_unique_for_overwrite<Room>();
};

}  // namespace

Escapes sweep_groups(const Job& job, const Groups& groups, double* states, bool* seen) {
  const size_t size = job.data.layout.size();
  const size_t cells = groups.count * groups.columns_each;
  std::fill_n(seen, groups.count, false);
  if (size == 0 || cells == 0) {
    std::fill_n(states, job.fields() * cells, 0.0);
    return {};
  }
  const size_t tasks = table_count(size, cells);
  const size_t tiles = (size + tile_size - 1) / tile_size;
  const auto room =
      std::make_unique_for_overwrite<double[]>(tasks > 1 ? job.fields() * tasks * cells : 0);
  const States partials{tasks > 1 ? room.get() : states, tasks * cells};
  std::mutex guard;

  // Scattering takes about a nanosecond an element.
  Escapes escapes = run_tiles(
      job, tasks, job.nanoseconds() + static_cast<double>(size), [&](Tile& tile, Tasks& mine) {
        GroupTable table(job, groups);
        while (const auto task = mine.next()) {
          for (size_t i = tiles * *task / tasks; i < tiles * (*task + 1) / tasks; ++i) {
            const size_t length = std::min(tile_size, size - i * tile_size);
            if (tile.move_to(i * tile_size, length)) table.add(tile, i * tile_size, length);
          }
          table.move_to({partials.data + *task * cells, partials.stride});
        }
        const std::scoped_lock lock(guard);
        table.mark_reached(seen);
      });

  const EscapeWatch watch;
  fold_states(job.data.isa, job.statistics, partials, tasks, cells);
  escapes.merge(watch.seen());
  for (size_t field = 0; tasks > 1 && field < job.fields(); ++field) {
    std::copy_n(partials.data + field * partials.stride, cells, states + field * cells);
  }
  return escapes;
}

}  // namespace fusedloss
