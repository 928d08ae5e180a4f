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

const Outputs no_outputs{};
constexpr Result all_results[] = {value, grad, grad_third, hess, hess_third};

template <class T>
void aim(Block<T>& block, Result result, T* to, bool stream) {
  block.results[result] = to;
  if (stream && reinterpret_cast<uintptr_t>(to) % cache_line == 0) block.streamed |= 1U << result;
}

}  // namespace

Tile::Tile(const Job& job)
    : job_(job),
      outputs_(job.outputs != nullptr ? *job.outputs : no_outputs),
      singles_(job.data, thread_scratch<float>()),
      doubles_(job.data, thread_scratch<double>()) {}

bool Tile::move_to(size_t start, size_t size) {
  if (fault && start > fault_start_ && job_.data.layout.is_natural()) return false;
  start_ = start;
  size_ = size;
  singles_.move_to(start, size);
  doubles_.move_to(start, size);
  if (!job_.data.is_weighted() || std::isfinite(weights().sum)) return true;
  // Either a weight is invalid, or their sum overflows.
  const double* given = doubles_.input(weight);
  const auto* const bad =
      std::find_if(given, given + size, [](double w) { return w < 0 || !std::isfinite(w); });
  if (bad == given + size) return true;
  report(static_cast<size_t>(bad - given), Fault::bad_weight, weight);
  return false;
}

Values Tile::weights() {
  if (job_.data.fits_float) return {.sum = singles_.total_weight(), .singles = singles_.weights()};
  return {.sum = doubles_.total_weight(), .doubles = doubles_.weights()};
}

const double* Tile::load(const Operand& operand, size_t slot) {
  return doubles_.load(operand, doubles_.scratch.results[slot]);
}

Values Tile::evaluate(size_t statistic, bool keep) {
  const Statistic& which = *job_.statistics[statistic];
  if (fits_float(which)) {
    if (const auto values = attempt(singles_, which, keep)) return *values;
  }
  if (const auto values = attempt(doubles_, which, keep)) return *values;
  return repair(statistic);
}

std::optional<Sum> Tile::sum_plainly(size_t start, size_t size) {
  const Data& data = job_.data;
  if (job_.statistics.size() != 1 || data.is_weighted() || outputs_.overwrite_inputs ||
      outputs_.slope || data.masks[target] || data.masks[prediction] || data.masks[third]) {
    return {};
  }
  return fits_float(*job_.statistics[0]) ? sum_plainly_in<float>(start, size)
                                         : sum_plainly_in<double>(start, size);
}

template <class T>
std::optional<Sum> Tile::sum_plainly_in(size_t start, size_t size) {
  const Statistic& statistic = *job_.statistics[0];
  if (statistic.reducer != Reducer::total || !statistic.levels.empty()) return {};
  Block<T> block{.size = size, .scale = static_cast<T>(outputs_.scale)};
  for (const Input input : {target, prediction, third}) {
    if (input == third && statistic.reads != Reads::scale) continue;
    block.inputs[input] = job_.data.inputs[input].in_place<T>(start, size);
    if (block.inputs[input] == nullptr) return {};
  }
  for (const Result result : all_results) {
    if (!wanted(statistic, result)) continue;
    const Operand& to = outputs_.results[result];
    aim(block, result, to ? to.in_place<T>(start, size) : nullptr, outputs_.stream);
    if (block.results[result] == nullptr) return {};
  }
  Sum total;
  if (!add_plainly(job_.data.isa, statistic, outputs_.order, block, total)) return {};
  return total;
}

template <class T>
Block<T> Tile::prepare(Loader<T>& loader, const Statistic& statistic, bool keep,
                       bool all_in_scratch) {
  Block<T> block = loader.block(statistic);
  block.scale = static_cast<T>(outputs_.scale);
  if (keep) block.results[value] = loader.scratch.results[value];
  if (job_.outputs == nullptr) return block;
  // A second look at the tile needs its inputs intact.
  const bool staged = all_in_scratch || outputs_.overwrite_inputs || outputs_.slope;
  for (const Result result : all_results) {
    if (!wanted(statistic, result)) continue;
    const Operand& to = outputs_.results[result];
    T* const direct = to && !staged ? to.in_place<T>(start_, size_) : nullptr;
    aim(block, result, direct != nullptr ? direct : loader.scratch.results[result],
        direct != nullptr && outputs_.stream);
  }
  return block;
}

template <class T>
std::optional<Values> Tile::attempt(Loader<T>& loader, const Statistic& statistic, bool keep) {
  const Block<T> block = prepare(loader, statistic, keep, false);
  const RangeWatch<T> watch;
  const double sum =
      job_.data.isa.loss<T>(statistic.index, outputs_.order)(statistic.loss.get(), block);
  apply_slopes(loader, block);
  if (!std::isfinite(sum) || watch.left_range()) return {};
  return deliver(loader, block, sum);
}

template <class T>
void Tile::apply_slopes(Loader<T>& loader, const Block<T>& block) {
  if (!outputs_.slope) return;
  const T* slope = loader.load(outputs_.slope, loader.scratch.slope);
  const T* bend = outputs_.bend ? loader.load(outputs_.bend, loader.scratch.bend) : nullptr;
  for (const auto& [first, second] : {std::pair{grad, hess}, {grad_third, hess_third}}) {
    if (block.results[first] == nullptr) continue;
    loader.kernels.chain(block.results[first], block.results[second], slope, bend, size_);
  }
}

template <class T>
Values Tile::deliver(Loader<T>& loader, const Block<T>& block, double sum) {
  for (const Result result : all_results) {
    const T* staged = loader.scratch.results[result];
    if (block.results[result] != staged) continue;
    if (const Operand& to = outputs_.results[result]) {
      // Streaming over an input would only evict lines that are in the cache already.
      const bool stream = outputs_.stream && !outputs_.overwrite_inputs;
      scatter(loader.kernels, staged, to, start_, size_, stream);
    } else if (result != value) {
      scalar_derivatives[result == grad_third ? 0 : 1].add(loader.kernels.sum(staged, size_));
    }
  }
  if constexpr (std::is_same_v<T, float>) {
    return {.sum = sum, .singles = block.results[value], .single_weights = loader.weights()};
  } else {
    return {.sum = sum, .doubles = block.results[value], .double_weights = loader.weights()};
  }
}

// Reworks, one by one in the wide type, the elements that float64 vectors could not settle.
Values Tile::repair(size_t statistic) {
  const Statistic& which = *job_.statistics[statistic];
  const Block<double> block = prepare(doubles_, which, true, true);
  const RangeWatch<double> watch;
  job_.data.isa.loss<double>(which.index, outputs_.order)(which.loss.get(), block);
  const bool overflowed = watch.left_range();
  Sum sum;
  bool faulty = false;
  for (size_t i = 0; i < size_; ++i) {
    const double w = block.inputs[weight] != nullptr ? block.inputs[weight][i] : 1;
    if (overflowed || !std::isfinite(block.results[value][i])) {
      const auto terms = w > 0 ? examine(statistic, block, i) : Terms<Wide>{0.0};
      faulty = faulty || !terms;
      if (!terms) continue;
      const Wide exact[] = {terms->value, terms->grad, terms->grad_third, terms->hess,
                            terms->hess_third};
      for (const Result result : all_results) {
        if (block.results[result] == nullptr) continue;
        const Wide scale = Wide(w) * (result == value ? 1 : outputs_.scale);
        block.results[result][i] = static_cast<double>((exact[result] * scale).number);
      }
    }
    sum.add(block.results[value][i]);
  }
  if (faulty) return {};
  apply_slopes(doubles_, block);
  if (outputs_.unbounded_slope) take_root_limits(which, block);
  return deliver(doubles_, block, sum.sum().number);
}

// An infinite element swamps the rest of its cell, so the derivatives are those of its own root.
// They settle long before the wide type's range ends.
void Tile::take_root_limits(const Statistic& statistic, const Block<double>& block) {
  const double* slopes = doubles_.load(outputs_.unbounded_slope, doubles_.scratch.slope);
  const Wide huge = Wide(0x1p1000) * 0x1p1000;
  for (size_t i = 0; i < size_; ++i) {
    if (!std::isinf(block.results[value][i]) || !std::isfinite(slopes[i])) continue;
    const Point<Wide> at{clamp(Wide(block.inputs[target][i]), huge),
                         clamp(Wide(block.inputs[prediction][i]), huge)};
    const Terms<Wide> terms = statistic.examine(statistic.loss.get(), at).terms;
    const Wide w = block.inputs[weight] != nullptr ? block.inputs[weight][i] : 1;
    const Wide factor = w * slopes[i] / (sqrt(terms.value) * 2.0);
    block.results[grad][i] = static_cast<double>((terms.grad * factor).number);
    if (block.results[hess] == nullptr) continue;
    const Wide bent = terms.hess - terms.grad * terms.grad / (terms.value * 2.0);
    block.results[hess][i] = static_cast<double>((bent * factor).number);
  }
}

// Empty if the element is at fault.
std::optional<Terms<Wide>> Tile::examine(size_t statistic, const Block<double>& block, size_t i) {
  const Statistic& which = *job_.statistics[statistic];
  const auto read = [&](Input input) {
    return block.inputs[input] != nullptr ? block.inputs[input][i] : 1;
  };
  const auto refuse = [&](Fault::Kind kind, Input argument) {
    report(i, kind, argument, statistic);
    return std::nullopt;
  };
  bool missing = false;
  for (const Input input : {target, prediction, third}) {
    if (!std::isnan(read(input))) continue;
    if (job_.data.nan_policy != NanPolicy::propagate) return refuse(Fault::missing, input);
    missing = true;
  }
  const Verdict verdict = which.examine(
      which.loss.get(), {read(target), read(prediction), read(third), read(next), read(previous)});
  if (verdict.outside_domain) return refuse(Fault::outside_domain, *verdict.outside_domain);
  if (!missing && std::isnan(verdict.terms.value.number))
    return refuse(Fault::no_limit, prediction);
  return verdict.terms;
}

void Tile::report(size_t i, Fault::Kind kind, Input argument, size_t statistic) {
  const Fault found{job_.data.layout.natural_index(start_ + i), kind, argument, statistic};
  if (fault && *fault < found) return;
  fault = found;
  fault_start_ = start_;
}

bool Tile::fits_float(const Statistic& statistic) const {
  return job_.data.fits_float && outputs_.fits_float && statistic.fits_float;
}

bool Tile::wanted(const Statistic& statistic, Result result) const {
  if (result == value) return static_cast<bool>(outputs_.results[value]);
  const bool by_third = result == grad_third || result == hess_third;
  return outputs_.order >= (result >= hess ? 2 : 1) &&
         (!by_third || statistic.reads == Reads::scale);
}

}  // namespace fusedloss
