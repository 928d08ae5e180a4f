#include "runtime/tile.hpp"

#include <memory>

namespace fusedloss {
namespace {

// On the heap, since the stacks of other libraries' threads can be small.
template <class T>
Scratch<T>& thread_scratch() {
  thread_local const auto scratch = std::make_unique_for_overwrite<Scratch<T>>();
  return *scratch;
}

}  // namespace

Tile::Tile(const Job& job)
    : job_(job),
      outputs_(job.outputs != nullptr ? *job.outputs : no_outputs()),
      singles_(job.data, thread_scratch<float>()),
      doubles_(job.data, thread_scratch<double>()),
      model_(&job.data),
      doubtful_(outputs_.overwrite_inputs || !outputs_.wide_slopes.empty()) {}

bool Tile::forget_flags() {
  if (!watch_.left_range()) return false;
  watch_ = {};
  return true;
}

bool Tile::record_flags() {
  const Escapes seen = watch_.seen();
  escapes_.merge(seen);
  return seen && forget_flags();
}

Escapes Tile::escapes() {
  record_flags();
  return escapes_;
}

bool Tile::move_to(size_t start, size_t size) {
  if (trusting_ && doubtful_) return false;
  if (fault && start > fault_start_ && job_.data.layout.is_natural()) return false;
  start_ = start;
  size_ = size;
  singles_.move_to(start, size);
  doubles_.move_to(start, size);
  return true;
}

void Tile::select(size_t model) {
  const Data* const chosen = &job_.models()[model];
  if (std::exchange(model_, chosen) == chosen) return;
  singles_.select(*chosen);
  doubles_.select(*chosen);
}

Values Tile::weights() {
  if (model_->fits_float && std::isfinite(singles_.total_weight())) {
    return {.sum = singles_.total_weight(), .singles = singles_.weights()};
  }
  if (!std::isfinite(doubles_.total_weight())) {
    // Either a weight is invalid, or their sum overflows.
    const double* given = doubles_.input(weight);
    for (size_t i = 0; i < size_; ++i) {
      if (given[i] < job_.data.lightest<double>() || !std::isfinite(given[i])) {
        report(i, Fault::bad_weight, weight);
      }
    }
  }
  return {.sum = doubles_.total_weight(), .doubles = doubles_.weights()};
}

const double* Tile::load(const Operand& operand, size_t slot) {
  return doubles_.load(operand, doubles_.scratch.results[slot]);
}

const double* Tile::targets() { return doubles_.input(target); }

Values Tile::evaluate(size_t statistic, bool keep) {
  const Statistic& which = *job_.statistics[statistic];
  if (!outputs_.wide_slopes.empty()) return repair(statistic, false);
  // Once there has been one, more are likely, and the attempts would only fail.
  if (met_undefined_ && screen(which)) return repair(statistic, true);
  const bool single = Job{*model_, {}, job_.outputs}.fits_float(which);
  auto values = single ? attempt(singles_, which, keep) : attempt(doubles_, which, keep);
  if (values) return *values;
  if (trusting_) {
    doubtful_ = true;
    return {};
  }
  if (single) values = attempt(doubles_, which, keep);
  return values ? *values : repair(statistic, screen(which));
}

Values Tile::evaluate_into(size_t statistic, double* room) {
  room_ = room;
  const Values values = evaluate(statistic, true);
  room_ = nullptr;
  return values;
}

// Whether any element that counts is plainly outside the domain, where that is no fault. Those are
// then marked in the scratch for slopes, and that for bends has the weights with 0 for them.
bool Tile::screen(const Statistic& statistic) {
  if (!job_.data.spares_undefined || statistic.screen == nullptr) return false;
  const Block<double> block = doubles_.block(statistic);
  const auto& kernels = doubles_.kernels;
  double* const outside = doubles_.scratch.slope;
  double* const inside = doubles_.scratch.bend;
  std::fill_n(outside, size_, 0.0);
  statistic.screen(statistic.loss.get(), block, outside);
  const double* const kept =
      statistic.reducer == Reducer::total ? doubles_.weights() : block.inputs[weight];
  for (size_t input = target; input < weight; ++input) {
    // A missing value follows its own policy.
    if (block.inputs[input] != nullptr)
      kernels.hide_missing(outside, block.inputs[input], outside, size_);
  }
  for (size_t i = 0, size = size_; i < size; ++i) {
    const double w = kept != nullptr ? kept[i] : 1;
    const double marked = outside[i] > 0 ? w : 0;
    outside[i] = marked;
    inside[i] = w - marked;
  }
  const bool found = kernels.sum(outside, size_) > 0;
  met_undefined_ = met_undefined_ || found;
  return found;
}

template <class T>
Block<T> Tile::prepare(Loader<T>& loader, const Statistic& statistic, bool keep,
                       bool all_in_scratch) {
  Block<T> block = loader.block(statistic);
  block.scale = static_cast<T>(outputs_.scale);
  if (keep) block.results[value] = loader.scratch.results[value];
  if constexpr (std::is_same_v<T, double>) {
    if (room_ != nullptr) block.results[value] = room_;
  }
  if (job_.outputs == nullptr) return block;
  // A second look at the tile needs its inputs intact.
  const bool staged = all_in_scratch || outputs_.overwrite_inputs || outputs_.slope;
  for (size_t result = 0; result < result_count; ++result) {
    if (!outputs_.wants(statistic, result)) continue;
    const Operand& to = outputs_.results[result];
    T* const direct = to && !staged ? to.in_place<T>(start_, size_) : nullptr;
    aim(block, result, direct != nullptr ? direct : loader.scratch.results[result],
        direct != nullptr && outputs_.stream);
  }
  return block;
}

template <class T>
std::optional<Values> Tile::attempt(Loader<T>& loader, const Statistic& statistic, bool keep) {
  const bool propagates = job_.data.nan_policy == NanPolicy::propagate;
  // Missing values need the results in scratch. Once there has been one, more are likely.
  for (bool staged = met_missing_;; staged = true) {
    const Block<T> block = prepare(loader, statistic, keep || staged, staged);
    if (!trusting_) record_flags();
    Sums sums = job_.data.isa.loss<T>(statistic.index, outputs_.order)(statistic.loss.get(), block);
    apply_slopes(loader, block);
    if ((!trusting_ && forget_flags()) || !std::isfinite(sums.weight.high)) return {};
    if (!std::isfinite(sums.value.high)) {
      if (!propagates) return {};
      if (!staged) continue;
      if (!loader.kernels.pass_missing_on(block) || may_leave_domain(statistic)) return {};
      met_missing_ = true;
      sums.value.high = not_a_number;
    }
    return deliver(loader, statistic, block, sums);
  }
}

// A missing value doesn't excuse its element's other arguments.
bool Tile::may_leave_domain(const Statistic& statistic) {
  if (!statistic.restricts_inputs) return false;
  if (statistic.screen == nullptr) return true;
  double* const outside = doubles_.scratch.slope;
  const Block<double> block = doubles_.block(statistic);
  std::fill_n(outside, size_, 0.0);
  statistic.screen(statistic.loss.get(), block, outside);
  return doubles_.kernels.sum(outside, size_) > 0;
}

// Returns the slopes and the bends, where there are any.
template <class T>
std::pair<const T*, const T*> Tile::apply_slopes(Loader<T>& loader, const Block<T>& block) {
  if (!outputs_.slope) return {};
  const T* slope = loader.load(outputs_.slope, loader.scratch.slope);
  const T* bend = outputs_.bend ? loader.load(outputs_.bend, loader.scratch.bend) : nullptr;
  for (size_t k = 0; k < most_predicted && block.results[grad + k] != nullptr; ++k) {
    loader.kernels.chain(block.results[grad + k], block.results[hess + k], slope, bend, size_);
  }
  return {slope, bend};
}

template <class T>
Values Tile::deliver(Loader<T>& loader, const Statistic& statistic, const Block<T>& block,
                     Sums sums) {
  for (size_t result = 0; result < result_count; ++result) {
    if (job_.outputs == nullptr) break;
    const T* staged = loader.scratch.results[result];
    if (block.results[result] != staged) continue;
    if (const Operand& to = outputs_.results[result]; to.members.extent != 0) {
      const MemberTile<T> ensembles = loader.ensembles(*model_);
      if (result == grad) ensembles.write_gradient(staged, block.results[grad + 1], to);
      if (result == hess) ensembles.write_alike(staged, to);
    } else if (to) {
      // Streaming over an input would only evict lines that are in the cache already.
      const bool stream = outputs_.stream && !outputs_.overwrite_inputs;
      scatter(loader.kernels, staged, to, start_, size_, stream);
    } else if (result != value) {
      scalar_derivatives[result].ordinary.add(loader.kernels.sum(staged, size_));
    }
  }
  const T* weights = statistic.reducer != Reducer::total ? loader.weights() : nullptr;
  if constexpr (std::is_same_v<T, float>) {
    return {sums.value.high, sums.weight.high, block.results[value], weights};
  } else {
    return {sums.value.high, sums.weight.high, nullptr, nullptr, block.results[value], weights};
  }
}

// Reworks, one by one in the wide type, the elements that float64 vectors could not settle.
Values Tile::repair(size_t statistic, bool screened) {
  const Statistic& which = *job_.statistics[statistic];
  const double total_weight = weights().sum;
  Block<double> block = prepare(doubles_, which, true, true);
  const double* kept = which.reducer == Reducer::total ? doubles_.weights() : block.inputs[weight];
  if (screened) kept = block.inputs[weight] = doubles_.scratch.bend;
  record_flags();
  const Sums sums =
      job_.data.isa.loss<double>(which.index, outputs_.order)(which.loss.get(), block);
  const auto [slopes, bends] = apply_slopes(doubles_, block);
  const bool every_element = forget_flags() || !outputs_.wide_slopes.empty();
  const bool settled = !every_element && std::isfinite(sums.value.high);
  for (size_t i = 0; !settled && i < size_; ++i) {
    if (!every_element && std::isfinite(block.results[value][i])) continue;
    Chain chain{slopes != nullptr ? slopes[i] : 1, bends != nullptr ? bends[i] : 0};
    if (!outputs_.wide_slopes.empty()) {
      const size_t cell = cell_of(job_.data.layout, start_ + i);
      chain = {outputs_.wide_slopes[cell],
               outputs_.wide_bends.empty() ? 0.0 : outputs_.wide_bends[cell]};
    }
    rework(statistic, block, i, kept != nullptr ? kept[i] : 1, chain);
  }
  if (fault) return {};
  if (screened) {
    doubles_.kernels.hide(block.results[value], doubles_.scratch.slope, block.results[value],
                          size_);
  }
  if (outputs_.unbounded_slope) take_root_limits(which, block);
  forget_flags();  // On Arm the wide type raises them too, and `rework` has recorded what matters.
  const double sum = doubles_.kernels.sum(block.results[value], size_);
  return deliver(doubles_, which, block, {{sum}, {total_weight}});
}

// An infinite element swamps the rest of its cell, so the derivatives are those of its own root.
// They settle long before the wide type's range ends.
void Tile::take_root_limits(const Statistic& statistic, const Block<double>& block) {
  const double* slopes = doubles_.load(outputs_.unbounded_slope, doubles_.scratch.slope);
  const Wide huge = Wide(0x1p1000) * 0x1p1000;
  for (size_t i = 0; i < size_; ++i) {
    const Point<Wide> given = point_at(block, i);
    if (!is_infinite(given.r()) || !std::isinf(block.results[value][i]) ||
        !std::isfinite(slopes[i])) {
      continue;
    }
    const Point<Wide> at{clamp(given.y, huge), clamp(given.p, huge)};
    const Terms<Wide> terms = statistic.examine(statistic.loss.get(), at).terms;
    const Wide w = doubles_.weights() != nullptr ? doubles_.weights()[i] : 1;
    const Wide factor = w * slopes[i] / (sqrt(terms.value) * 2.0);
    block.results[grad][i] = to_double(terms.grad * factor);
    if (block.results[hess] == nullptr) continue;
    const Wide bent = terms.hess - terms.grad * terms.grad / (terms.value * 2.0);
    block.results[hess][i] = to_double(bent * factor);
  }
}

void Tile::rework(size_t statistic, const Block<double>& block, size_t i, double w, Chain chain) {
  const Statistic& which = *job_.statistics[statistic];
  const auto write = [&](const auto& number_for) {
    for (size_t result = 0; result < result_count; ++result) {
      if (block.results[result] != nullptr) block.results[result][i] = number_for(result);
    }
  };
  if (!(w > 0)) return write([](size_t) { return 0.0; });
  bool missing = false;
  for (size_t input = target; input < weight; ++input) {
    if (block.inputs[input] == nullptr || !std::isnan(block.inputs[input][i])) continue;
    if (job_.data.nan_policy != NanPolicy::propagate)
      return report(i, Fault::missing, input, statistic);
    missing = true;
  }
  const auto propagate = [&] { write([](size_t) { return not_a_number; }); };
  if (missing && !which.restricts_inputs) return propagate();
  const auto [terms, outside_domain] = which.examine(which.loss.get(), point_at(block, i));
  const bool spared = job_.data.spares_undefined;
  if (outside_domain && !spared)
    return report(i, Fault::outside_domain, *outside_domain, statistic);
  if (missing || (spared && isnan(terms.value.number))) return propagate();
  if (isnan(terms.value.number)) return report(i, Fault::no_limit, prediction, statistic);
  const auto& [second, last] = terms.further;
  Wide exact[result_count] = {terms.value * w, terms.grad,  second.grad, last.grad,
                              terms.hess,      second.hess, last.hess};
  for (size_t result = grad; result < result_count; ++result) {
    if (block.results[result] == nullptr) continue;
    const Wide weighted = exact[result] * w * outputs_.scale;
    exact[result] = weighted == 0.0 ? weighted : weighted * chain.slope;
  }
  if (exact[grad] != 0.0 && chain.bend != 0.0) {
    exact[hess] = exact[hess] - exact[grad] * chain.bend * exact[grad];
  }
  for (size_t result = grad; result < result_count; ++result) {
    if (!outputs_.sums(which, result) || !(abs(exact[result]) > 0x1p960)) continue;
    Wide& huge = scalar_derivatives[result].huge;
    huge = huge + std::exchange(exact[result], 0.0);
  }
  write([&](size_t result) { return to_double(exact[result]); });
  const double rounded = block.results[value][i];
  const bool is_final = which.differentiable && !which.magnified && !job_.data.inputs[weight] &&
                        is_hopeless(terms.value);
  const bool lost = exact[value] != rounded && !std::isnormal(rounded) && !is_final;
  escapes_.merge({lost && std::isinf(rounded), lost && !std::isinf(rounded),
                  rounded == -infinity && job_.data.sum_policy() != NanPolicy::propagate});
}

void Tile::report(size_t i, Fault::Kind kind, size_t argument, size_t statistic) {
  const Fault found{job_.data.layout.natural_index(start_ + i), kind, argument, statistic,
                    static_cast<size_t>(model_ - job_.models().data())};
  if (fault && *fault < found) return;
  fault = found;
  fault_start_ = start_;
}

}  // namespace fusedloss
