#include "runtime/sweep.hpp"

#include <bit>
#include <numeric>
#include <vector>

namespace fusedloss {
namespace {

// The states of this many columns stay in the second-level cache.
constexpr size_t widest_band = 8192;

States field_of(States states, size_t field) {
  return {states.data + field * states.stride, states.stride};
}

// How many items of this length fill a tile, in whole kernel steps where that wastes little.
size_t fitting_a_tile(size_t length) {
  const size_t most = tile_size / length;
  const size_t multiple = longest_step / std::gcd(length, longest_step);
  return most >= multiple ? most - most % multiple : most;
}

// A few columns are laid side by side several times over, to fill whole vectors.
size_t side_by_side(size_t columns, size_t rows) {
  constexpr size_t lanes = 8;
  const size_t whole_vectors = columns <= 4 * lanes ? lanes / std::gcd(columns, lanes) : 1;
  const size_t copies = std::max(std::bit_ceil(divide_up(4 * lanes, columns)), whole_vectors);
  return std::min(copies, std::bit_floor(rows / 16 + 1));
}

// A unit of work is one of:
//   several whole slabs, if they are short
//   a range of rows of a band of one slab's columns, which accumulates tile by tile
class Sweep {
 public:
  Sweep(const Job& job, Sink sink)
      : job_(job),
        isa_(job.data.isa),
        layout_(job.data.layout),
        sink_(sink),
        fields_(job.fields()),
        models_(job.models().size()) {
    const size_t rows = layout_.rows;
    const size_t columns = layout_.columns;
    short_slabs_ = layout_.slabs > 1 && rows * columns <= longest_row;
    if (short_slabs_) {
      width_ = fitting_a_tile(rows * columns) * columns;
      units_ = divide_up(layout_.cells(), width_);
      return;
    }
    const auto is_total = [](const Statistic* each) { return each->reducer == Reducer::total; };
    sums_suffice_ = columns == 1 && std::ranges::all_of(job.statistics, is_total);
    const size_t band = std::min(columns, widest_band);
    if (!sums_suffice_) copies_ = side_by_side(band, rows);
    width_ = band * copies_;
    bands_ = divide_up(columns, band);
    rows_per_tile_ = width_ <= tile_size ? fitting_a_tile(width_) * copies_ : 1;
    // A range must be long enough to pay for the states that it leaves to be merged.
    const size_t ranges =
        std::max<size_t>(task_count(layout_.size(), job.cost()) / (layout_.slabs * bands_), 1);
    const size_t members = std::max<size_t>(job.data.inputs[prediction].members.extent, 1);
    const size_t fewest_rows = std::max(smallest_task / band / members, 16 * copies_);
    rows_per_range_ = range_length(rows, ranges, fewest_rows, rows_per_tile_);
    ranges_ = divide_up(rows, rows_per_range_);
    units_ = layout_.slabs * bands_ * ranges_;
  }

  Swept run() {
    if (const auto totals = sum_contiguous(job_)) {
      double fields[2 * fields_of[0]];
      totals->weight.store({fields, 1});
      totals->value.store(field_of({fields, 1}, fields_of[0]));
      emit({fields, 1}, 0, 0, 1);
      // Only the division is left to escape, and it can't with numbers of ordinary size.
      const auto is_extreme = [](const Sum& total) {
        const double size = std::abs(total.high.number);
        return size > 0x1p500 || (size < 0x1p-500 && size != 0);
      };
      if (!is_extreme(totals->value) && !is_extreme(totals->weight)) return {};
      return {{}, {.overflow = true, .underflow = true}};
    }
    const size_t tasks = std::min(units_, task_count(layout_.size(), job_.cost()));
    const size_t cells = layout_.cells();
    const size_t partial_stride = ranges_ > 1 ? ranges_ * cells : 0;
    const auto partial_room =
        std::make_unique_for_overwrite<double[]>(models_ * fields_ * partial_stride);
    partials_ = {partial_room.get(), partial_stride};
    bool has_scalar = false;
    for (size_t k = 0; job_.outputs != nullptr && k < most_predicted; ++k) {
      has_scalar = has_scalar || job_.outputs->sums(*job_.statistics[0], grad + k);
      has_scalar = has_scalar || job_.outputs->sums(*job_.statistics[0], hess + k);
    }
    std::vector<ScalarDerivatives> derivatives(has_scalar ? tasks : 0);

    Escapes escapes = run_tiles(job_, tasks, job_.nanoseconds(), [&](Tile& tile, Tasks& mine) {
      thread_local std::vector<double> room;
      room.resize(std::max(room.size(), models_ * fields_ * width_));
      const States states{room.data(), width_};
      while (const auto task = mine.next()) {
        tile.optimistically([&] {
          if (has_scalar) tile.scalar_derivatives = {};
          for (size_t unit = units_ * *task / tasks; unit < units_ * (*task + 1) / tasks; ++unit) {
            short_slabs_ ? reduce_slabs(tile, unit, states) : reduce_range(tile, unit, states);
          }
        });
        if (has_scalar) derivatives[*task] = tile.scalar_derivatives;
      }
    });

    if (ranges_ > 1) {
      const EscapeWatch watch;
      for (size_t model = 0; model < models_; ++model) {
        fold_states(isa_, job_.statistics, of_model(partials_, model), ranges_, cells);
        emit(of_model(partials_, model), model, 0, cells);
      }
      escapes.merge(watch.seen());
    }
    Swept swept{{}, escapes};
    for (size_t result = grad; has_scalar && result < result_count; ++result) {
      ScalarDerivative total;
      for (const ScalarDerivatives& task : derivatives) total.merge(task[result]);
      swept.by_scalar[result] = total.sum();
    }
    return swept;
  }

 private:
  [[nodiscard]] States of_model(States states, size_t model) const {
    return field_of(states, model * fields_);
  }

  // Calls use(values, reducer, states) for the weights, if there are any, and for each statistic.
  template <class Use>
  void for_each_values(Tile& tile, States states, bool keep, const Use& use) const {
    size_t next = 0;
    for_each_state(job_.statistics, [&](Reducer reducer, size_t field) {
      if (field == 0 && !job_.data.is_weighted()) return;
      const Values values =
          field == 0 ? tile.weights() : tile.evaluate(next++, keep || reducer != Reducer::total);
      use(values, reducer, field_of(states, field));
    });
  }

  void reduce_slabs(Tile& tile, size_t unit, States states) const {
    const size_t first = unit * width_;
    const size_t cells = std::min(width_, layout_.cells() - first);
    if (!tile.move_to(first * layout_.rows, cells * layout_.rows)) return;
    for (size_t model = 0; model < models_; ++model) {
      tile.select(model);
      for_each_values(tile, states, true, [&](const Values& values, Reducer reducer, States into) {
        values.reduce(isa_, reducer, [&](const auto& kernels, const auto* x, const auto* w) {
          kernels.of_slabs(x, w, cells / layout_.columns, layout_.rows, layout_.columns, into);
        });
      });
      emit(states, model, first, cells);
    }
  }

  void reduce_range(Tile& tile, size_t unit, States states) const {
    const size_t range = unit % ranges_;
    const size_t slab = unit / ranges_ / bands_;
    const size_t first_column = unit / ranges_ % bands_ * widest_band;
    const size_t columns = std::min(widest_band, layout_.columns - first_column);
    const size_t first_row = range * rows_per_range_;
    const size_t end_row = std::min(first_row + rows_per_range_, layout_.rows);
    const auto start_of = [&](size_t row) {
      return (slab * layout_.rows + row) * layout_.columns + first_column;
    };
    std::fill_n(states.data, models_ * fields_ * width_, 0.0);

    for (size_t row = first_row; row < end_row; row += rows_per_tile_) {
      // Only a row that is longer than a tile comes in pieces.
      const size_t length = std::min(rows_per_tile_, end_row - row) * columns;
      for (size_t done = 0; done < length; done += tile_size) {
        const size_t size = std::min(tile_size, length - done);
        if (!tile.move_to(start_of(row) + done, size)) continue;
        for (size_t model = 0; model < models_; ++model) {
          tile.select(model);
          add_tile(tile, size, std::min(columns * copies_, size),
                   of_model({states.data + done, states.stride}, model));
        }
      }
    }

    const size_t first_cell = slab * layout_.columns + first_column;
    for (size_t model = 0; model < models_; ++model) {
      const States own = of_model(states, model);
      fold_states(isa_, job_.statistics, own, copies_, columns);
      if (ranges_ == 1) {
        emit(own, model, first_cell, columns);
      } else {
        const States all = of_model(partials_, model);
        copy(own, {all.data + range * layout_.cells() + first_cell, all.stride}, columns);
      }
    }
  }

  void add_tile(Tile& tile, size_t size, size_t width, States states) const {
    const auto add_sum = [](double sum, States into) {
      Sum total = Sum::load(into);
      total.add(sum);
      total.store(into);
    };
    if (sums_suffice_ && !job_.statistics.empty()) {
      for (size_t i = 0; i < job_.statistics.size(); ++i) {
        const Values values = tile.evaluate(i, false);
        if (i == 0) add_sum(values.weight, states);
        add_sum(values.sum, field_of(states, (i + 1) * fields_of[0]));
      }
      return;
    }
    const auto add = [&](const Values& values, Reducer reducer, States into) {
      if (layout_.columns == 1 && reducer == Reducer::total) {
        add_sum(values.sum, into);
        return;
      }
      values.reduce(isa_, reducer, [&](const auto& kernels, const auto* x, const auto* w) {
        kernels.add_columns(x, w, size, width, into);
      });
    };
    for_each_values(tile, states, layout_.columns > 1, add);
  }

  void copy(States from, States to, size_t count) const {
    for (size_t field = 0; field < fields_; ++field) {
      std::copy_n(field_of(from, field).data, count, field_of(to, field).data);
    }
  }

  void emit(States states, size_t model, size_t first_cell, size_t count) const {
    if (sink_.data == nullptr) return;
    const States to{sink_.data + model * sink_.rows(job_) * layout_.cells() + first_cell,
                    layout_.cells()};
    std::optional<double> common_weight;
    if (!job_.data.is_weighted()) common_weight = static_cast<double>(layout_.rows);
    if (!sink_.poolings.empty()) {
      finish_states(isa_, job_.statistics, states, common_weight, sink_.poolings, sink_.finish, to,
                    count);
      return;
    }
    copy(states, to, count);
    if (common_weight) {
      std::fill_n(to.data, count, *common_weight);
      std::fill_n(to.data + to.stride, count, 0.0);
    }
  }

  const Job& job_;
  const Isa& isa_;
  const Layout& layout_;
  Sink sink_;
  size_t fields_, models_;
  bool short_slabs_ = false, sums_suffice_ = false;
  size_t units_ = 0, width_ = 1, copies_ = 1, bands_ = 1, ranges_ = 1;
  size_t rows_per_tile_ = 0, rows_per_range_ = 0;
  States partials_{};
};

}  // namespace

Swept sweep(const Job& job, Sink sink) {
  const Layout& layout = job.data.layout;
  if (layout.size() != 0) return Sweep(job, sink).run();
  if (sink.data != nullptr) sink.fill_empty(job, job.models().size(), layout.cells());
  return {};
}

void merge_states(const Isa& isa, std::span<const Statistic* const> statistics, States into,
                  States from, size_t count) {
  for_each_state(statistics, [&](Reducer reducer, size_t field) {
    isa.states(reducer).merge(field_of(into, field), field_of(from, field), count);
  });
}

void fold_states(const Isa& isa, std::span<const Statistic* const> statistics, States states,
                 size_t copies, size_t count) {
  fold_by_halves(copies, [&](size_t from, size_t pairs) {
    merge_states(isa, statistics, states, {states.data + from * count, states.stride},
                 pairs * count);
  });
}

void finish_states(const Isa& isa, std::span<const Statistic* const> statistics, States states,
                   std::optional<double> common_weight, std::span<const Pooling> poolings,
                   Finish how, States to, size_t count) {
  constexpr size_t most = 256;
  for (size_t first = 0; first < count; first += most) {
    const size_t size = std::min(most, count - first);
    const States part{states.data + first, states.stride};
    const auto finish = [&](size_t statistic, double* room) -> double* {
      if (statistic == Pooling::none) return nullptr;
      isa.states(statistics[statistic]->reducer)
          .finish(field_of(part, count_fields(statistics.first(statistic))),
                  common_weight ? States{} : part, common_weight.value_or(0), how, room, size);
      return room;
    };
    for (size_t row = 0; row < poolings.size(); ++row) {
      const Pooling& rule = poolings[row];
      double* const values = finish(rule.above, field_of(to, row).data + first);
      if (rule.is_direct()) continue;
      double below[most];
      double witness[most];
      isa.common->pool(rule, values, finish(rule.below, below), finish(rule.witness, witness),
                       size);
    }
  }
}

}  // namespace fusedloss
