#include "runtime/reduction.hpp"

#include <vector>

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

// Each cell's derivative by its sum of weighted values.
class Slopes {
 public:
  // An extra sweep, which reads no more than it must: a mean needs only the total weight.
  Slopes(const Data& data, const Statistic& statistic) : slope_(data.layout.cells()) {
    const size_t cells = slope_.size();
    const Statistic* const list[] = {statistic.root ? &statistic : statistic.divisor.get()};
    const Job job{data, std::span(list, list[0] != nullptr ? 1 : 0)};
    std::vector<double> states(job.fields() * cells);
    try {
      sweep(job, {states.data(), {}});
    } catch (const Fault&) {
      // The loss's own sweep may find an earlier fault.
      const Statistic* const all[] = {&statistic, statistic.divisor.get()};
      sweep({data, std::span(all, statistic.divisor ? 2 : 1)}, {});
      throw;
    }
    std::vector<double>& found = statistic.root ? bend_ : divisors_;
    found.resize(job.statistics.size() * cells);
    finish_states(data.isa, job.statistics, {states.data(), cells}, {},
                  statistic.root ? Finish::root_mean : Finish::mean, {found.data(), cells}, cells);
    // The reciprocal of a subnormal weight overflows, so the kernel takes part of the factor.
    const auto is_tiny = [](double weight) { return weight > 0 && weight < 0x1p-900; };
    if (std::ranges::any_of(std::span(states).first(cells), is_tiny)) boost_ = 0x1p128;
    bool unbounded = false;
    for (size_t i = 0; i < cells; ++i) {
      const double weight = Sum::load({&states[i], cells}).sum().number;
      const double divisor = found.empty() ? 1 : found[i] * (statistic.root ? 2 : 1 / percent);
      // An empty cell, and a root at 0, pass no gradient on.
      const bool flat = weight == 0 || divisor == 0;
      slope_[i] = flat ? 0 : 1 / (weight * boost_) / divisor;
      if (statistic.root) bend_[i] = flat ? 0 : 1 / bend_[i];
      unbounded = unbounded || (statistic.root && divisor == infinity);
    }
    if (unbounded) find_unbounded_slopes(data);
  }

  void divide(double* means) const {
    for (size_t i = 0; i < divisors_.size(); ++i) {
      means[i] = divisors_[i] == 0 ? not_a_number : means[i] / divisors_[i] * percent;
    }
  }

  void apply_to(const Layout& layout, Outputs& outputs) const {
    const bool bends = !bend_.empty() && outputs.order == 2;
    outputs.fits_float = outputs.fits_float && std::ranges::all_of(slope_, is_moderate) &&
                         std::ranges::all_of(bend_, is_moderate);
    if (slope_.size() == 1 && boost_ == 1 && !bends && slope_[0] > 0 && slope_[0] < infinity) {
      outputs.scale = slope_[0];
      return;
    }
    outputs.scale = boost_;
    ptrdiff_t strides[most_axes];
    layout.dense_strides(sizeof(double), layout.reduced_axes, strides);
    outputs.slope.bind(layout, slope_.data(), strides, Dtype::float64);
    if (!unbounded_slope_.empty()) {
      outputs.unbounded_slope.bind(layout, unbounded_slope_.data(), strides, Dtype::float64);
    }
    if (bends) outputs.bend.bind(layout, bend_.data(), strides, Dtype::float64);
  }

 private:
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

  static constexpr double percent = 100;
  double boost_ = 1;
  std::vector<double> slope_, bend_, divisors_, unbounded_slope_;
};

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
  const auto by_scalar = sweep({data, list, &outputs}, {cells, mean ? averaged : Finish::sum});
  if (slopes) slopes->divide(cells);
  return by_scalar;
}

}  // namespace fusedloss
