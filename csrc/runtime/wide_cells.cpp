#include "runtime/wide_cells.hpp"

#include <memory>

namespace fusedloss {
namespace {

constexpr double least = std::numeric_limits<double>::denorm_min();

// One statistic's state in one cell.
struct Place {
  size_t statistic, cell;
  Reducer reducer;
  States weights, state;

  // A total, or a spread's sum of squares.
  [[nodiscard]] States sums() const {
    return reducer == Reducer::spread ? Spread<Wide>::field(state, 4) : state;
  }
  [[nodiscard]] double sum() const { return Sum::load(sums()).sum().number; }

  [[nodiscard]] bool in_doubt(Escapes escapes) const {
    // Above this, 2³⁶ terms that each lost half of the least number leave a sum its digits.
    constexpr double faint = 0x1p-992;
    const double weight = Sum::load(weights).sum().number;
    if (reducer == Reducer::largest || weight == 0) return false;
    return (escapes.overflow && !(std::isfinite(weight) && std::isfinite(sum() / weight))) ||
           (escapes.underflow && std::abs(sum()) < faint * std::max(weight, 1.0)) ||
           (escapes.negative_infinity && std::isnan(sum()));
  }
};

template <class Visit>
void for_each_place(std::span<const Statistic* const> statistics, States states, size_t count,
                    const Visit& visit) {
  size_t statistic = 0;
  for_each_state(statistics, [&](Reducer reducer, size_t field) {
    if (field == 0) return;
    for (size_t cell = 0; cell < count; ++cell) {
      const States weights{states.data + cell, states.stride};
      visit(Place{statistic, cell, reducer, weights, Spread<Wide>::field(weights, field)});
    }
    ++statistic;
  });
}

void store_rounded(const Total<Wide>& total, States to) {
  const double high = to_double(total.sum());
  Sum{high, std::isfinite(high) ? to_double(total.high - high + total.low) : 0}.store(to);
}

}  // namespace

bool in_doubt(std::span<const Statistic* const> statistics, States states, size_t count,
              Escapes escapes) {
  if (!escapes) return false;
  bool found = false;
  for_each_place(statistics, states, count,
                 [&](const Place& place) { found = found || place.in_doubt(escapes); });
  return found;
}

bool in_doubt(const Job& job, Escapes escapes) {
  const size_t count = job.data.layout.cells();
  std::vector<double> states(job.fields() * count);
  sweep({job.data, job.statistics}, {states.data(), {}});
  return in_doubt(job.statistics, {states.data(), count}, count, escapes);
}

bool has_unsound_sum(std::span<const Statistic* const> statistics, States states, size_t count) {
  bool found = false;
  for_each_place(statistics, states, count, [&](const Place& place) {
    const double size = std::abs(*place.sums().data);
    found = found || std::isinf(*place.weights.data) ||
            (size != 0 && !(size >= std::numeric_limits<double>::min()));
  });
  return found;
}

WideCells::WideCells(const Job& job, const Groups* groups)
    : statistics_(job.statistics.begin(), job.statistics.end()),
      count_(groups != nullptr ? groups->count * groups->columns_each : job.data.layout.cells()),
      cells_(statistics_.size() * count_) {
  const Layout& layout = job.data.layout;
  const auto scratch = std::make_unique_for_overwrite<Scratch<double>>();
  Loader<double> loader(job.data, *scratch);
  std::vector<size_t> places(tile_size);
  for (size_t start = 0; start < layout.size(); start += tile_size) {
    const size_t size = std::min(tile_size, layout.size() - start);
    loader.move_to(start, size);
    if (groups != nullptr) {
      const double* columns =
          groups->columns ? loader.load(groups->columns, scratch->results[grad]) : nullptr;
      job.data.isa.common->place(loader.load(groups->codes, scratch->results[hess]), columns,
                                 groups->placement(), places.data(), size);
    } else {
      for (size_t i = 0; i < size; ++i) places[i] = cell_of(layout, start + i);
    }
    const double* weights = loader.weights();
    for (size_t k = 0; k < statistics_.size(); ++k) {
      const Statistic& statistic = *statistics_[k];
      const Block<double> block = loader.block(statistic);
      for (size_t i = 0; i < size; ++i) {
        const Wide w = weights != nullptr ? weights[i] : 1;
        if (!(w > 0.0)) continue;
        const Wide x = statistic.examine(statistic.loss.get(), point_at(block, i)).terms.value;
        const Wide own = statistic.reducer == Reducer::total     ? x * w
                         : statistic.reducer == Reducer::largest ? x
                                                                 : x * 0.0;
        merge(statistic.reducer, cells_[k * count_ + places[i]], {{w}, {x}, {own}});
      }
    }
  }
}

WideCells::WideCells(std::span<const Statistic* const> statistics, States states, size_t copies,
                     size_t count)
    : statistics_(statistics.begin(), statistics.end()),
      count_(count),
      cells_(statistics_.size() * count) {
  for_each_place(statistics, states, copies * count, [&](const Place& place) {
    if (place.reducer == Reducer::largest) return;  // Never in doubt.
    const Cell from =
        place.reducer == Reducer::spread
            ? Cell::load(place.state)
            : Cell{Total<Wide>::load(place.weights), {}, Total<Wide>::load(place.state)};
    merge(place.reducer, cells_[place.statistic * count + place.cell % count], from);
  });
}

void WideCells::merge(Reducer reducer, Cell& into, const Cell& from) {
  if (reducer == Reducer::spread) return into.merge(from);
  into.weight.merge(from.weight);
  if (reducer == Reducer::total) return into.squares.merge(from.squares);
  Largest<Wide> largest{into.squares.high};
  largest.merge({from.squares.high});
  into.squares.high = largest.peak;
}

Wide WideCells::result(size_t statistic, size_t cell, Finish how) const {
  const Cell& own = cells_[statistic * count_ + cell];
  if (statistics_[statistic]->reducer != Reducer::largest) {
    return own.squares.result(own.weight.sum(), how);
  }
  return Largest<Wide>{own.squares.high}.result(own.weight.sum(), how);
}

void WideCells::require_limits(NanPolicy nan_policy) const {
  if (nan_policy == NanPolicy::propagate) return;
  for (size_t i = 0; i < cells_.size(); ++i) {
    const size_t statistic = i / count_;
    if (statistics_[statistic]->reducer == Reducer::total &&
        std::isnan(cells_[i].squares.high.number)) {
      throw Fault{0, Fault::cancelling, prediction, statistic};
    }
  }
}

void WideCells::mend(States states, Escapes escapes) const {
  for_each_place(statistics_, states, count_, [&](const Place& place) {
    if (!place.in_doubt(escapes)) return;
    const Cell& cell = cells_[place.statistic * count_ + place.cell];
    const Wide sum = cell.squares.sum();
    const Wide mean = abs(sum / cell.weight.sum());
    // A plain mean that is far out of range is rightly inf or 0.
    const bool plain = !statistics_[place.statistic]->root;
    if (std::isinf(to_double(sum)) && !is_infinite(sum) && !(plain && is_hopeless(mean)))
      throw OutOfRange();
    if (place.reducer == Reducer::spread) {
      store_rounded(cell.mean, Cell::field(place.state, 2));
    }
    store_rounded(cell.squares, place.sums());
    // Rounding away from 0 tells this sum from a perfect fit's, should it never grow.
    if (sum != 0.0 && place.sum() == 0 && !(plain && mean < least)) {
      *place.sums().data = sum < 0.0 ? -least : least;
    }
  });
}

}  // namespace fusedloss
