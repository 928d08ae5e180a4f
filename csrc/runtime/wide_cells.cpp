#include "runtime/wide_cells.hpp"

#include <memory>

namespace fusedloss {
namespace {

constexpr double least = std::numeric_limits<double>::denorm_min();
constexpr double least_normal = std::numeric_limits<double>::min();

// Neither rounds, so neither is ever in doubt.
bool is_exact(Reducer reducer) { return reducer == Reducer::largest || reducer == Reducer::count; }

bool is_spread(Reducer reducer) {
  return reducer == Reducer::variance || reducer == Reducer::covariance;
}

// One statistic's state in one cell.
struct Place {
  size_t statistic, cell;
  Reducer reducer;
  States weights, state;

  // A total, or a spread's sum of squares.
  [[nodiscard]] States sums() const {
    return is_spread(reducer) ? Variance<Wide>::field(state, 4) : state;
  }
  [[nodiscard]] double sum() const { return Sum::load(sums()).sum().number; }

  [[nodiscard]] double weight() const { return Sum::load(weights).sum().number; }

  // Whether float64 has lost digits of the sum, or would of the mean.
  [[nodiscard]] bool is_extreme() const {
    return !is_exact(reducer) && sum() != 0 && std::isfinite(sum()) &&
           !(std::isnormal(sum()) && std::isnormal(sum() / weight()));
  }

  [[nodiscard]] bool in_doubt(Escapes escapes) const {
    // Above this, 2³⁶ terms that each lost half of the least number leave a sum its digits.
    constexpr double faint = 0x1p-992;
    const double weight = this->weight();
    if (is_exact(reducer) || weight == 0) return false;
    return (escapes.overflow && !(std::isfinite(weight) && std::isfinite(sum() / weight))) ||
           (escapes.underflow && std::abs(sum()) < faint * std::max(weight, 1.0)) ||
           (escapes.negative_infinity && std::isnan(sum()));
  }
};

Place place_of(std::span<const Statistic* const> statistics, States states, size_t statistic,
               size_t cell) {
  const States weights{states.data + cell, states.stride};
  return {statistic, cell, statistics[statistic]->reducer, weights,
          Variance<Wide>::field(weights, count_fields(statistics.first(statistic)))};
}

template <class Visit>
void for_each_place(std::span<const Statistic* const> statistics, States states, size_t count,
                    const Visit& visit) {
  for (size_t statistic = 0; statistic < statistics.size(); ++statistic) {
    for (size_t cell = 0; cell < count; ++cell)
      visit(place_of(statistics, states, statistic, cell));
  }
}

// One cell's value in the wide type. Empty if it hangs on the last bit of the `doubted` sum.
std::optional<double> pool_stored(std::span<const Statistic* const> statistics, const Pooling& rule,
                                  States states, size_t cell, size_t doubted) {
  const auto pooled = [&](double nudge) {
    const auto mean = [&](size_t statistic) -> Wide {
      if (statistic == Pooling::none) return 1.0;
      const Place place = place_of(statistics, states, statistic, cell);
      if (place.reducer == Reducer::largest) return *place.state.data;
      const double nudged = statistic == doubted ? std::copysign(nudge, place.sum()) : 0;
      return Wide(place.sum() + nudged) / place.weight();
    };
    return to_double(rule.value(mean(rule.above), mean(rule.below), mean(rule.witness)));
  };
  const double result = pooled(0);
  if (std::abs(pooled(least) - result) > 1e-14 * std::abs(result) + 1e-320) return {};
  return result;
}

// Whether the weights are finite, and no sum is subnormal or an unwanted NaN.
bool are_ordinary(std::span<const Statistic* const> statistics, States states, size_t count,
                  bool lets_nan) {
  bool odd = false;
  for (size_t i = 0; i < count; ++i) odd |= std::isinf(states.data[i]);
  for (size_t statistic = 0; statistic < statistics.size(); ++statistic) {
    const double* const sums = place_of(statistics, states, statistic, 0).sums().data;
    for (size_t i = 0; i < count; ++i) {
      const double size = sums[i] == 0 ? 1 : std::abs(sums[i]);
      odd |= lets_nan ? size < least_normal : !(size >= least_normal);
    }
  }
  return !odd;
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
  sweep({job.data, job.statistics}, {states.data()});
  return in_doubt(job.statistics, {states.data(), count}, count, escapes);
}

void finish_stored(const Isa& isa, std::span<const Statistic* const> statistics,
                   std::span<const Pooling> poolings, States states, NanPolicy nan_policy,
                   double* values) {
  const size_t count = states.stride;
  const bool lets_nan = nan_policy == NanPolicy::propagate;
  std::atomic<bool> ordinary = true;
  const bool escaped = static_cast<bool>(
      for_each_batch(count, count_fields(statistics), [&](size_t first, size_t size) {
        const States part{states.data + first, count};
        finish_states(isa, statistics, part, {}, poolings, Finish::mean, {values + first, count},
                      size);
        if (!are_ordinary(statistics, part, size, lets_nan)) ordinary = false;
      }));
  if (ordinary && !escaped) return;
  if (std::any_of(states.data, states.data + count, [](double w) { return std::isinf(w); })) {
    throw OutOfRange("the sum of sample_weight overflows the range of float64");
  }
  for (size_t row = 0; row < poolings.size(); ++row) {
    const Pooling& rule = poolings[row];
    for (const size_t statistic : {rule.above, rule.below, rule.witness}) {
      if (statistic == Pooling::none) continue;
      Place place = place_of(statistics, states, statistic, 0);
      const double* const sums = place.sums().data;
      for (size_t cell = 0; cell < count; ++cell) {
        if (!escaped && (sums[cell] == 0 || std::abs(sums[cell]) >= least_normal)) continue;
        place = place_of(statistics, states, statistic, cell);
        if (std::isnan(sums[cell])) {
          if (place.reducer == Reducer::total && !lets_nan) {
            throw Fault{0, Fault::cancelling, prediction, statistic};
          }
        } else if (place.is_extreme()) {
          const auto pooled = pool_stored(statistics, rule, states, cell, statistic);
          if (!pooled) throw Fault{row, Fault::faint, prediction, statistic};
          values[row * count + cell] = *pooled;
        }
      }
    }
  }
}

WideCells::WideCells(const Job& job, const Groups* groups)
    : statistics_(job.statistics.begin(), job.statistics.end()),
      count_(groups != nullptr ? groups->cells() : job.data.layout.cells()),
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
        const Reducer reducer = statistic.reducer;
        const Wide own = reducer == Reducer::total ? x * w : is_exact(reducer) ? x : x * 0.0;
        const Wide partner = reducer == Reducer::covariance ? block.inputs[target][i] : x;
        merge(reducer, cells_[k * count_ + places[i]],
              {{w}, {x}, {own, reducer == Reducer::count ? 1.0 : 0.0}, {partner}});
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
    if (is_exact(place.reducer)) return;
    Cell from{Total<Wide>::load(place.weights), {}, Total<Wide>::load(place.sums())};
    if (place.reducer == Reducer::covariance) from = Cell::load(place.state);
    if (place.reducer == Reducer::variance) {
      const auto own = Variance<Wide>::load(place.state);
      from = {own.weight, own.mean, own.squares, own.mean};
    }
    merge(place.reducer, cells_[place.statistic * count + place.cell % count], from);
  });
}

void WideCells::merge(Reducer reducer, Cell& into, const Cell& from) {
  if (is_spread(reducer)) return into.merge(from);
  into.weight.merge(from.weight);
  if (reducer == Reducer::total) return into.squares.merge(from.squares);
  Count<Wide> both{{into.squares.high}, into.squares.low};
  both.merge({{from.squares.high}, from.squares.low});
  into.squares = {both.head.peak, both.count};
}

Wide WideCells::result(size_t statistic, size_t cell, Finish how) const {
  if (statistic == Pooling::none) return 1.0;
  const Cell& own = cells_[statistic * count_ + cell];
  if (statistics_[statistic]->reducer == Reducer::count) {
    return Count<Wide>{{own.squares.high}, own.squares.low}.result(0.0, how);
  }
  if (statistics_[statistic]->reducer != Reducer::largest) {
    return own.squares.result(own.weight.sum(), how);
  }
  return Largest<Wide>{own.squares.high}.result(own.weight.sum(), how);
}

Wide WideCells::value(const Pooling& rule, size_t cell, Finish how) const {
  return rule.value(result(rule.above, cell, how), result(rule.below, cell, how),
                    result(rule.witness, cell, how));
}

void WideCells::write(std::span<const Pooling> poolings, Finish how, NanPolicy nan_policy,
                      double* values) const {
  for (size_t i = 0; nan_policy != NanPolicy::propagate && i < cells_.size(); ++i) {
    const size_t statistic = i / count_;
    if (statistics_[statistic]->reducer == Reducer::total && isnan(cells_[i].squares.high.number)) {
      throw Fault{0, Fault::cancelling, prediction, statistic};
    }
  }
  for (size_t i = 0; i < poolings.size() * count_; ++i) {
    values[i] = to_double(value(poolings[i / count_], i % count_, how));
  }
}

void WideCells::mend(States states, Escapes escapes) const {
  for_each_place(statistics_, states, count_, [&](const Place& place) {
    if (!place.in_doubt(escapes)) return;
    const Cell& cell = cells_[place.statistic * count_ + place.cell];
    const Wide sum = cell.squares.sum();
    const Wide mean = abs(sum / cell.weight.sum());
    // A plain mean that is far out of range is rightly inf or 0.
    const bool plain = !statistics_[place.statistic]->magnified;
    if (std::isinf(to_double(sum)) && !is_infinite(sum) && !(plain && is_hopeless(mean)))
      throw OutOfRange();
    if (is_spread(place.reducer)) store_rounded(cell.mean, Cell::field(place.state, 2));
    if (place.reducer == Reducer::covariance) {
      store_rounded(cell.partner_mean, Cell::field(place.state, 6));
    }
    store_rounded(cell.squares, place.sums());
    // Rounding away from 0 tells this sum from a perfect fit's, should it never grow.
    if (sum != 0.0 && place.sum() == 0 && !(plain && mean < least)) {
      *place.sums().data = sum < 0.0 ? -least : least;
    }
  });
}

void secure_groups(const Job& job, const Groups& groups, double* states, Escapes escapes) {
  const size_t models = job.models().size();
  const size_t cells = groups.cells();
  std::vector<double> apart(models > 1 ? job.fields() * cells : 0);
  for (size_t model = 0; model < models; ++model) {
    for (size_t i = 0; i < apart.size(); ++i) apart[i] = states[i * models + model];
    secure(job.statistics, {models > 1 ? apart.data() : states, cells}, cells, escapes,
           [&] { return WideCells({job.models()[model], job.statistics}, &groups); });
    for (size_t i = 0; i < apart.size(); ++i) states[i * models + model] = apart[i];
  }
}

}  // namespace fusedloss
