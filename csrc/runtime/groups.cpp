// The sweep for elements that name their own cells.
#include <bit>
#include <stdexcept>
#include <vector>

#include "runtime/sweep.hpp"

namespace fusedloss {
namespace {

// Each task fills a table of its own, which must be cheap beside the task's share of the elements.
size_t task_count(size_t size, size_t cells) {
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
        reached_(job.data.is_weighted() ? cells_ * fields_ : 0),
        places_(tile_size) {}

  void add(Tile& tile, size_t size) {
    const Isa& isa = job_.data.isa;
    const double* columns = groups_.columns ? tile.load(groups_.columns, grad) : nullptr;
    const Placement where{groups_.first, static_cast<double>(groups_.count),
                          static_cast<double>(groups_.columns_each), static_cast<double>(fields_)};
    const Placed placed =
        isa.common->place(tile.load(groups_.codes, hess), columns, where, places_.data(), size);
    if (placed == Placed::outside) throw std::out_of_range("a group code is out of range");
    // Sorted labels mostly put a whole tile in one cell, and then its sums are all that is needed.
    const bool one_cell = placed == Placed::together;
    if (job_.data.is_weighted()) {
      for (size_t i = 0; i < (one_cell ? 1 : size); ++i) reached_[places_[i]] = 1;
    }

    size_t next = 0;
    for_each_state(job_.statistics, [&](Reducer reducer, size_t field) {
      const bool by_sum = one_cell && reducer == Reducer::total;
      const Values values = field == 0 ? tile.weights() : tile.evaluate(next++, !by_sum);
      double* const first = table_.data() + field;
      const auto& doubles = isa.tiles<double>().reducers[static_cast<size_t>(reducer)];
      if (by_sum) {
        doubles.scatter(&values.sum, nullptr, places_.data(), 1, first);
      } else if (field == 0 && !job_.data.is_weighted()) {
        doubles.scatter(nullptr, nullptr, places_.data(), size, first);
      } else {
        values.reduce(isa, reducer, [&](const auto& kernels, const auto* x, const auto* w) {
          kernels.scatter(x, w, places_.data(), size, first);
        });
      }
    });
  }

  // Leaves the table empty for the next task.
  void move_to(States states) {
    for (size_t cell = 0; cell < cells_; ++cell) {
      for (size_t field = 0; field < fields_; ++field) {
        states.data[field * states.stride + cell] =
            std::exchange(table_[cell * fields_ + field], 0);
      }
    }
  }

  // A group whose rows all weigh 0 still counts as seen.
  void mark_reached(bool* seen) const {
    for (size_t group = 0; !reached_.empty() && group < groups_.count; ++group) {
      seen[group] = seen[group] || reached_[group * groups_.columns_each * fields_] != 0;
    }
  }

 private:
  const Job& job_;
  const Groups& groups_;
  size_t fields_, cells_;
  std::vector<double> table_;
  std::vector<unsigned char> reached_;
  std::vector<size_t> places_;
};

}  // namespace

void sweep_groups(const Job& job, const Groups& groups, double* states, bool* seen) {
  const size_t size = job.data.layout.size();
  const size_t cells = groups.count * groups.columns_each;
  std::fill_n(seen, groups.count, false);
  if (size == 0 || cells == 0) {
    std::fill_n(states, job.fields() * cells, 0.0);
    return;
  }
  const size_t tasks = task_count(size, cells);
  const size_t tiles = (size + tile_size - 1) / tile_size;
  const auto room =
      std::make_unique_for_overwrite<double[]>(tasks > 1 ? job.fields() * tasks * cells : 0);
  const States partials{tasks > 1 ? room.get() : states, tasks * cells};
  std::mutex guard;

  // Scattering takes about a nanosecond an element.
  run_tiles(job, tasks, job.nanoseconds() + static_cast<double>(size),
            [&](Tile& tile, Tasks& mine) {
              GroupTable table(job, groups);
              while (const auto task = mine.next()) {
                for (size_t i = tiles * *task / tasks; i < tiles * (*task + 1) / tasks; ++i) {
                  const size_t length = std::min(tile_size, size - i * tile_size);
                  if (tile.move_to(i * tile_size, length)) table.add(tile, length);
                }
                table.move_to({partials.data + *task * cells, partials.stride});
              }
              const std::scoped_lock lock(guard);
              table.mark_reached(seen);
            });

  fold_states(job.data.isa, job.statistics, partials, tasks, cells);
  for (size_t field = 0; tasks > 1 && field < job.fields(); ++field) {
    std::copy_n(partials.data + field * partials.stride, cells, states + field * cells);
  }
  for (size_t group = 0; group < groups.count; ++group) {
    seen[group] = seen[group] || states[group * groups.columns_each] > 0;
  }
}

}  // namespace fusedloss
