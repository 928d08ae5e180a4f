// The fused loop: it loads, weighs, sums and stores around any loss, in the type FL_TYPE.
#pragma once

#include <cstring>

#include "kernels/summaries.hpp"
#include "losses/loss.hpp"
#include "simd/pack.hpp"

namespace fusedloss {
namespace {

using T = FL_TYPE;
using Vector = Pack<T, 1>;

// As many vectors as the registers hold.
template <class Loss>
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int lock_step = Loss::is_serial ? 8 : 4;
#else
constexpr int lock_step = Loss::is_serial || Loss::cost < 3 ? 4 : 2;
#endif

// A running sum moves on to float64 after this many steps, which bounds its rounding error.
constexpr size_t steps_per_partial_sum = 16;

FL_INLINE Batch<double> widened_sum(const Vector& x) {
  alignas(cache_line) T lanes[Vector::size];
  x.store(lanes);
  using Doubles = Pack<double, sizeof(double) / sizeof(T)>;
  return Doubles::load(lanes).folded().lanes;
}

// Runs what is left after the last whole step, padded with elements of weight 0.
[[gnu::noinline]] Sums run_tail(LossKernel<T> kernel, const void* loss, const Block<T>& block,
                                size_t step) {
  alignas(cache_line) T inputs[input_count][longest_step];
  alignas(cache_line) T results[result_count][longest_step];
  const size_t size = block.size & (step - 1);
  const size_t start = block.size - size;
  Block<T> padded{.size = step, .scale = block.scale, .omit = block.omit};
  alignas(cache_line) static constexpr T lane_numbers[] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                           8, 9, 10, 11, 12, 13, 14, 15};
  for (size_t i = 0; i < step; i += Vector::size) {
    const double left = static_cast<double>(size) - static_cast<double>(i);
    select(Vector::load(lane_numbers) < left, Vector(1.0), 0.0).store(inputs[weight] + i);
  }
  padded.inputs[weight] = inputs[weight];
  for (size_t k = 0; k < input_count; ++k) {
    if (block.inputs[k] == nullptr) continue;
    std::memcpy(inputs[k], block.inputs[k] + start, size * sizeof(T));
    padded.inputs[k] = inputs[k];
  }
  // The padding would be too light itself.
  for (size_t i = 0; block.lightest > 0 && i < size; ++i) {
    if (inputs[weight][i] < block.lightest) inputs[weight][i] = -1;
  }
  for (size_t k = 0; k < result_count; ++k) {
    if (block.results[k] != nullptr) padded.results[k] = results[k];
  }
  const Sums sums = kernel(loss, padded);
  for (size_t k = 0; k < result_count; ++k) {
    if (block.results[k] == nullptr) continue;
    std::memcpy(block.results[k] + start, results[k], size * sizeof(T));
  }
  return sums;
}

FL_INLINE bool is_weighted(const Block<T>& block) {
  return block.inputs[weight] != nullptr || block.omit;
}

// NaN where a weight is invalid, even if its element is omitted.
template <class V>
FL_INLINE V load_weights(const Block<T>& block, size_t i) {
  V w = 1.0;
  if (block.inputs[weight] != nullptr) {
    w = V::load(block.inputs[weight] + i);
    w = nan_where(w < block.lightest, w);
  }
  if (block.omit) {
    const V y = V::load(block.inputs[target] + i);
    w = select(y == y, w, w * 0.0);  // NOLINT(misc-redundant-expression): false for NaN.
  }
  return w;
}

// An element of weight 0 may hold anything. All ones is inside every built-in loss's domain.
template <class Loss, class V>
FL_INLINE Point<V> load_point(const Block<T>& block, size_t i) {
  constexpr bool has_neighbours = Loss::heads == Heads::levels_and_neighbours;
  Point<V> at{V::load(block.inputs[target] + i), V::load(block.inputs[prediction] + i)};
  if constexpr (Loss::predicted > 1) at.further[0] = V::load(block.inputs[prediction + 1] + i);
  if constexpr (Loss::predicted > 2) at.further[1] = V::load(block.inputs[prediction + 2] + i);
  if constexpr (Loss::heads != Heads::none) at.level = V::load(block.inputs[level] + i);
  if constexpr (has_neighbours) {
    at.next = V::load(block.inputs[next] + i);
    at.previous = V::load(block.inputs[previous] + i);
  }
  if (is_weighted(block)) {
    const auto present = load_weights<V>(block, i) > 0.0;
    at.y = select(present, at.y, 1.0);
    at.p = select(present, at.p, 1.0);
    if constexpr (Loss::predicted > 1) at.further[0] = select(present, at.further[0], 1.0);
    if constexpr (Loss::predicted > 2) at.further[1] = select(present, at.further[1], 1.0);
    if constexpr (Loss::heads != Heads::none) at.level = select(present, at.level, 1.0);
    if constexpr (has_neighbours) at.next = select(present, at.next, 1.0);
  }
  return at;
}

template <class Loss, class V>
FL_INLINE V nan_outside_domain(const Loss& loss, const Point<V>& at, V x) {
  if constexpr (requires { loss.bad_target(at); }) x = nan_where(loss.bad_target(at), x);
  if constexpr (requires { loss.bad_prediction(at); }) x = nan_where(loss.bad_prediction(at), x);
  if constexpr (requires { loss.bad_spread(at); }) x = nan_where(loss.bad_spread(at), x);
  return x;
}

template <class V>
FL_INLINE void put(const Block<T>& block, size_t which, size_t i, const V& x) {
  if ((block.streamed & (1U << which)) != 0) {
    x.stream(block.results[which] + i);
  } else {
    x.store(block.results[which] + i);
  }
}

template <int Order, class Pair, class V>
FL_INLINE void put_derivatives(const Block<T>& block, size_t argument, size_t i, const Pair& pair,
                               const V& scale) {
  if constexpr (Order > 0) put(block, grad + argument, i, pair.grad * scale);
  if constexpr (Order > 1) put(block, hess + argument, i, pair.hess * scale);
}

// A formula's waiting instructions fill the processor's window, and would hold the next loads back.
// A tile that is in cache already leaves memory idle, so each later kernel fetches a quarter of the
// next tile.
template <class V>
FL_INLINE void prefetch(const T* input, size_t i, size_t turn) {
  constexpr size_t distance = 16 * cache_line;
  constexpr size_t step_bytes = V::size * sizeof(T);
  const auto start = reinterpret_cast<uintptr_t>(input);
  if (turn == 0) {
#pragma GCC unroll 8
    for (size_t line = 0; line < step_bytes; line += cache_line) {
      fetch(start + i * sizeof(T) + distance + line);
    }
  } else if (turn <= 4) {
    fetch(start + ((turn + 3) * tile_size + i) * sizeof(T) / 4);
  }
}

// Writes the results from i on, and adds the values and the weights to their running sums.
template <class Loss, int Order, class V>
FL_INLINE void step(const Loss& loss, const Block<T>& block, size_t i, Vector& values,
                    Vector& weights) {
  const size_t turn = Order == 0 ? block.turn : 0;
  prefetch<V>(block.inputs[target], i, turn);
  prefetch<V>(block.inputs[prediction], i, turn);
  if constexpr (Loss::predicted > 1) prefetch<V>(block.inputs[prediction + 1], i, turn);
  if constexpr (Loss::predicted > 2) prefetch<V>(block.inputs[prediction + 2], i, turn);
  const Point<V> at = load_point<Loss, V>(block, i);
  const auto terms = loss(at);
  V weighted = nan_outside_domain(loss, at, terms.value);
  V scale = block.scale;
  if (is_weighted(block)) {
    const V w = load_weights<V>(block, i);
    weights = weights + w.folded();
    weighted = weighted * w;
    if constexpr (Order > 0) scale = scale * w;
  }
  values = values + weighted.folded();
  if (block.results[value] != nullptr) put(block, value, i, weighted);
  put_derivatives<Order>(block, 0, i, terms, scale);
  if constexpr (Loss::predicted > 1) put_derivatives<Order>(block, 1, i, terms.further[0], scale);
  if constexpr (Loss::predicted > 2) put_derivatives<Order>(block, 2, i, terms.further[1], scale);
}

FL_INLINE size_t next_stop(size_t i, size_t length, size_t end) {
  return end - i < length ? end : i + length;
}

// A cheap loss has no time for the branches on the block's options, so it gets a copy of the loop
// with none of them: that is `Bare`.
template <class Loss, int Order, bool Bare = false>
Sums fused(const void* erased, const Block<T>& given) {
  using V = Pack<T, Loss::is_broad ? 1 : lock_step<Loss>>;
  if constexpr (!Bare && Loss::cost <= 4 && Order < 2) {
    if (!is_weighted(given) && given.results[value] == nullptr && given.streamed == 0) {
      return fused<Loss, Order, true>(erased, given);
    }
  }
  // Local copies, which the compiler knows that no store can change.
  const Loss loss = *static_cast<const Loss*>(erased);
  Block<T> block = given;
  if constexpr (Bare) {
    block.inputs[weight] = block.results[value] = nullptr;
    block.omit = false;
    block.streamed = 0;
  }
  const size_t whole = block.size - block.size % V::size;

  Total<Scalar<double>> all_values;
  Total<Scalar<double>> all_weights;
  for (size_t tile = 0; tile < block.size; tile += tile_size) {
    Batch<double> tile_values = 0.0;
    Batch<double> tile_weights = 0.0;
    for (size_t i = tile, end = next_stop(tile, tile_size, whole); i < end;) {
      Vector values = 0.0;
      Vector weights = 0.0;
      for (const size_t stop = next_stop(i, steps_per_partial_sum * V::size, end); i < stop;
           i += V::size) {
        step<Loss, Order, V>(loss, block, i, values, weights);
      }
      tile_values += widened_sum(values);
      if (is_weighted(block)) tile_weights += widened_sum(weights);
    }
    double value_sum = xsimd::reduce_add(tile_values);
    double weight_sum = is_weighted(block) ? xsimd::reduce_add(tile_weights) : 0;
    if (whole != block.size && block.size - tile <= tile_size) [[unlikely]] {
      const Sums tail = run_tail(fused<Loss, Order>, erased, given, V::size);
      value_sum += tail.value.high;
      weight_sum += tail.weight.high;
    }
    all_values.add(value_sum);
    if (is_weighted(block)) all_weights.add(weight_sum);
    if (!__builtin_isfinite(value_sum + weight_sum)) break;
  }
  return {{all_values.high.number, all_values.low.number},
          {all_weights.high.number, all_weights.low.number}};
}

}  // namespace
}  // namespace fusedloss
