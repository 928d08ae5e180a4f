#include "runtime/slopes.hpp"

namespace fusedloss {
namespace {

// Leaves float32 room for the derivative that it multiplies.
bool is_moderate(double factor) { return factor == 0 || (factor > 1e-30 && factor < 1e30); }

}  // namespace

Slopes::Slopes(const Data& data, const Plan& plan, const Whole* whole)
    : rule_(plan.poolings[0]), cells_(data.layout.cells()), slopes_(cells_) {
  // Only a root's slope depends on the statistic that is differentiated.
  const size_t skipped = whole != nullptr || rule_.root ? 0 : 1;
  const Job job{data, std::span(plan.statistics).subspan(skipped)};
  states_.resize(job.fields() * cells_);
  const States states{states_.data(), cells_};
  Escapes escapes;
  if (whole != nullptr) {
    std::copy_n(whole->states.data, states_.size(), states.data);
  } else {
    escapes = read(job, plan);
  }

  const EscapeWatch watch;
  const auto finish = [&](size_t statistic, std::vector<double>& means) {
    const Pooling itself[] = {{.above = statistic - skipped}};
    means.resize(cells_);
    finish_states(data.isa, job.statistics, states, {}, itself, Finish::mean,
                  {means.data(), cells_}, cells_);
  };
  if (rule_.root) finish(rule_.above, bends_);
  if (rule_.is_ratio()) finish(rule_.below, denominators_);
  escapes.merge(watch.seen());

  bool out_of_range = in_doubt(job.statistics, states, cells_, escapes);
  bool unbounded = false;
  for (size_t i = 0; i < cells_; ++i) {
    const double weight = Sum::load({&states_[i], cells_}).sum().number;
    const Factors<Scalar<double>> factors(rule_, weight, rule_.root ? bends_[i] : 1,
                                          rule_.is_ratio() ? denominators_[i] : 1);
    const double divisor = factors.divisor.number;
    slopes_[i] = factors.slope.number;
    if (rule_.root) bends_[i] = factors.bend.number;
    unbounded = unbounded || (rule_.root && divisor == infinity);
    if (weight == 0 || divisor == 0 || !std::isfinite(divisor)) continue;
    out_of_range = out_of_range || !std::isnormal(slopes_[i]) || !std::isnormal(divisor) ||
                   !std::isnormal(weight) || weight > 0x1p1022;
  }
  if (unbounded) find_unbounded_slopes(data, whole);
  if (!out_of_range) return;
  wide = whole != nullptr ? WideCells(plan.statistics, states, 1, 1)
                          : WideCells({data, plan.statistics});
  find_wide_slopes();
}

Escapes Slopes::read(const Job& job, const Plan& plan) {
  try {
    return sweep(job, {states_.data()}).escapes;
  } catch (const Fault&) {
    // The loss's own sweep may find an earlier fault.
    sweep({job.data, plan.statistics}, {});
    throw;
  }
}

void Slopes::apply_to(const Layout& layout, Outputs& outputs, bool bent) const {
  const bool bends = bent && rule_.root && outputs.order == 2;
  outputs.fits_float = outputs.fits_float && std::ranges::all_of(slopes_, is_moderate) &&
                       std::ranges::all_of(bends_, is_moderate);
  if (!wide && cells_ == 1 && !bends && slopes_[0] > 0 && slopes_[0] < infinity) {
    outputs.scale = slopes_[0];
    return;
  }
  ptrdiff_t strides[most_axes];
  layout.dense_strides(sizeof(double), layout.reduced_axes, strides);
  if (!unbounded_slopes_.empty()) {
    outputs.unbounded_slope.bind(layout, unbounded_slopes_.data(), strides, Dtype::float64);
  }
  outputs.wide_slopes = wide_slopes_;
  if (bends) outputs.wide_bends = wide_bends_;
  if (wide) return;
  outputs.slope.bind(layout, slopes_.data(), strides, Dtype::float64);
  if (bends) outputs.bend.bind(layout, bends_.data(), strides, Dtype::float64);
}

void Slopes::pool(const Isa& isa, double* means) const {
  if (rule_.is_direct()) return;
  isa.common->pool(rule_, means, rule_.is_ratio() ? denominators_.data() : nullptr, nullptr,
                   cells_);
}

void Slopes::find_wide_slopes() {
  for (size_t i = 0; wide && i < cells_; ++i) {
    const Factors<Wide> factors(rule_, wide->weight(i), wide->result(rule_.above, i, Finish::mean),
                                wide->result(rule_.below, i, Finish::mean));
    wide_slopes_.push_back(factors.slope);
    wide_bends_.push_back(factors.slope != 0.0 ? factors.bend : 0.0);
  }
}

// Infinite elements of weight U, growing alike, each have the slope w/√(W·U).
void Slopes::find_unbounded_slopes(const Data& data, const Whole* whole) {
  const Statistic marker("unbounded");
  const Statistic* const list[] = {&marker};
  const Job job{data, list};
  std::vector<double> states(job.fields() * cells_);
  double* const marked = &states[fields_of[0] * cells_];
  if (whole != nullptr) {
    states[0] = states_[0];
    marked[0] = whole->unbounded_weight;
  } else {
    sweep(job, {states.data()});
  }
  for (size_t i = 0; i < cells_; ++i) {
    unbounded_slopes_.push_back(1 / std::sqrt(states[i]) / std::sqrt(marked[i]));
  }
}

}  // namespace fusedloss
