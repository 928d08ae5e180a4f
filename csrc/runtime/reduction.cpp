#include "runtime/reduction.hpp"

#include <vector>

#include "runtime/wide_cells.hpp"

namespace fusedloss {
namespace {

// Leaves float32 room for the derivative that it multiplies.
bool is_moderate(double factor) { return factor == 0 || (factor > 1e-30 && factor < 1e30); }

size_t bytes_touched(const Data& data, const Outputs& outputs) {
  const auto present = [](const Operand& operand) { return static_cast<bool>(operand); };
  const auto arrays = static_cast<size_t>(std::ranges::count_if(data.inputs, present) +
                                          std::ranges::count_if(outputs.results, present));
  return arrays * data.layout.size() * data.itemsize();
}

constexpr double percent = 100;

WideCells sum_widely(const Data& data, const Statistic& statistic) {
  const Statistic* const all[] = {&statistic, statistic.divisor.get()};
  return WideCells({data, std::span(all, statistic.divisor ? 2 : 1)});
}

void write_values(const WideCells& wide, const Data& data, const Statistic& statistic, Finish how,
                  double* cells) {
  wide.require_limits(data.nan_policy);
  for (size_t i = 0; i < data.layout.cells(); ++i) {
    const Wide below = statistic.divisor ? wide.result(1, i, how) / percent : 1.0;
    cells[i] = below == 0.0 ? not_a_number : to_double(wide.result(0, i, how) / below);
  }
}

// An empty cell, and a root at 0, pass no gradient on.
template <class V>
V slope_of(V weight, V divisor) {
  return weight == 0.0 || divisor == 0.0 ? 0.0 : 1.0 / weight / divisor;
}

// Each cell's derivative by its sum of weighted values.
class Slopes {
 public:
  // An extra sweep, which reads no more than it must: a mean needs only the total weight.
  Slopes(const Data& data, const Statistic& statistic) : slope_(data.layout.cells()) {
    const size_t cells = slope_.size();
    const Statistic* const list[] = {statistic.root ? &statistic : statistic.divisor.get()};
    const Job job{data, std::span(list, list[0] != nullptr ? 1 : 0)};
    states_.resize(job.fields() * cells);
    const States states{states_.data(), cells};
    Escapes escapes;
    try {
      escapes = sweep(job, {states.data, {}}).escapes;
    } catch (const Fault&) {
      // The loss's own sweep may find an earlier fault.
      const Statistic* const all[] = {&statistic, statistic.divisor.get()};
      sweep({data, std::span(all, statistic.divisor ? 2 : 1)}, {});
      throw;
    }
    std::vector<double>& found = statistic.root ? bend_ : divisors_;
    found.resize(job.statistics.size() * cells);
    const EscapeWatch watch;
    finish_states(data.isa, job.statistics, states, {},
                  statistic.root ? Finish::root_mean : Finish::mean, {found.data(), cells}, cells);
    escapes.merge(watch.seen());
    bool out_of_range = in_doubt(job.statistics, states, cells, escapes);
    bool unbounded = false;
    for (size_t i = 0; i < cells; ++i) {
      const double weight = Sum::load({&states_[i], cells}).sum().number;
      const double divisor = found.empty() ? 1 : found[i] * (statistic.root ? 2 : 1 / percent);
      slope_[i] = slope_of(weight, divisor);
      const bool flat = weight == 0 || divisor == 0;
      if (statistic.root) bend_[i] = flat ? 0 : 1 / bend_[i];
      unbounded = unbounded || (statistic.root && divisor == infinity);
      if (flat || !std::isfinite(divisor)) continue;
      out_of_range = out_of_range || !std::isnormal(slope_[i]) || !std::isnormal(divisor) ||
                     !std::isnormal(weight) || weight > 0x1p1022;
    }
    if (unbounded) find_unbounded_slopes(data);
    if (out_of_range) find_wide_slopes(data, statistic);
  }

  // Set if float64 could not hold the slopes.
  std::optional<WideCells> wide;

  [[nodiscard]] const double* weights() const { return states_.data(); }

  void divide(double* means) const {
    for (size_t i = 0; i < divisors_.size(); ++i) {
      means[i] = divisors_[i] == 0 ? not_a_number : means[i] / divisors_[i] * percent;
    }
  }

  void apply_to(const Layout& layout, Outputs& outputs) const {
    const bool bends = !bend_.empty() && outputs.order == 2;
    outputs.fits_float = outputs.fits_float && std::ranges::all_of(slope_, is_moderate) &&
                         std::ranges::all_of(bend_, is_moderate);
    if (!wide && slope_.size() == 1 && !bends && slope_[0] > 0 && slope_[0] < infinity) {
      outputs.scale = slope_[0];
      return;
    }
    ptrdiff_t strides[most_axes];
    layout.dense_strides(sizeof(double), layout.reduced_axes, strides);
    if (!unbounded_slope_.empty()) {
      outputs.unbounded_slope.bind(layout, unbounded_slope_.data(), strides, Dtype::float64);
    }
    outputs.wide_slopes = wide_slopes_;
    outputs.wide_bends = wide_bends_;
    if (wide) return;
    outputs.slope.bind(layout, slope_.data(), strides, Dtype::float64);
    if (bends) outputs.bend.bind(layout, bend_.data(), strides, Dtype::float64);
  }

 private:
  void find_wide_slopes(const Data& data, const Statistic& statistic) {
    const WideCells& cells = wide.emplace(sum_widely(data, statistic));
    for (size_t i = 0; i < slope_.size(); ++i) {
      Wide divisor = statistic.divisor ? cells.result(1, i, Finish::mean) / percent : 1.0;
      if (statistic.root) divisor = cells.result(0, i, Finish::root_mean) * 2.0;
      wide_slopes_.push_back(slope_of(cells.weight(i), divisor));
      wide_bends_.push_back(statistic.root && wide_slopes_[i] != 0.0 ? 2.0 / divisor : 0.0);
    }
  }

  // Infinite elements of weight U, growing alike, each have the slope w/√(W·U).
  void find_unbounded_slopes(const Data& data) {
    const size_t cells = slope_.size();
    const Statistic marker("unbounded", {}, {}, Reducer::total, false);
    const Statistic* const list[] = {&marker};
    const Job job{data, list};
    std::vector<double> states(job.fields() * cells);
    sweep(job, {states.data(), {}});
    for (size_t i = 0; i < cells; ++i) {
      const double marked = states[fields_of[0] * cells + i];
      unbounded_slope_.push_back(1 / std::sqrt(states[i]) / std::sqrt(marked));
    }
  }

  std::vector<double> states_, slope_, bend_, divisors_, unbounded_slope_;
  std::vector<Wide> wide_slopes_, wide_bends_;
};

// Once the inputs are overwritten, a value that is in doubt can only be refused. `weights` are the
// cells' divisors, or null.
void require_sound(const Job& job, const double* values, const double* weights, Escapes escapes) {
  const size_t count = job.data.layout.cells();
  std::vector<double> room(job.fields() * count);
  for (size_t i = 0; i < count; ++i) {
    room[i] = weights != nullptr ? weights[i] : 1;
    room[fields_of[0] * count + i] = values[i] * room[i];
  }
  const States states{room.data(), count};
  // Only a divisor can magnify what an underflow took, and a root's has been looked at.
  const Statistic& statistic = *job.statistics[0];
  const bool magnified =
      weights != nullptr && !statistic.root && (statistic.divisor || job.data.inputs[weight]);
  if (in_doubt(job.statistics, states, count, {escapes.overflow, escapes.underflow && magnified})) {
    throw OutOfRange(
        "a sum over the elements leaves the range of float64, and out has overwritten an input: "
        "give out an array of its own");
  }
  if (in_doubt(job.statistics, states, count, {.negative_infinity = escapes.negative_infinity})) {
    throw Fault{0, Fault::cancelling, prediction};
  }
}

}  // namespace

ScalarDerivatives reduce_loss(const Data& data, const Statistic& statistic, bool mean,
                              Outputs& outputs, double* cells) {
  std::optional<Slopes> slopes;
  if (mean && outputs.order > 0 && data.layout.size() != 0) {
    if (statistic.root || statistic.divisor || data.is_weighted()) {
      slopes.emplace(data, statistic).apply_to(data.layout, outputs);
    } else {
      outputs.scale = 1 / static_cast<double>(data.layout.rows);
    }
  }
  outputs.stream = outgrows_cache(bytes_touched(data, outputs));
  const Statistic* const list[] = {&statistic};
  const Finish averaged = statistic.root ? Finish::root_mean : Finish::mean;
  const Finish how = mean ? averaged : Finish::sum;
  const Job job{data, list, &outputs};
  if (cells == nullptr) return sweep(job, {}).by_scalar;
  if (slopes && slopes->wide) {
    const ScalarDerivatives by_scalar = sweep(job, {}).by_scalar;
    write_values(*slopes->wide, data, statistic, how, cells);
    return by_scalar;
  }
  const auto [by_scalar, escapes] = sweep(job, {cells, how});
  if (escapes && outputs.overwrite_inputs) {
    require_sound(job, cells, slopes ? slopes->weights() : nullptr, escapes);
  } else if (escapes && in_doubt(job, escapes)) {
    write_values(sum_widely(data, statistic), data, statistic, how, cells);
    return by_scalar;
  }
  if (slopes) slopes->divide(cells);
  return by_scalar;
}

}  // namespace fusedloss
