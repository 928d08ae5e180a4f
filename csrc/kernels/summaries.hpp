// The states into which a cell's elements combine. V is a vector of cells, or one cell.
#pragma once

#include "kernels/table.hpp"
#include "simd/scalar.hpp"

namespace fusedloss {

// Up to `count` elements of one cell, `stride` apart.
template <class T>
struct Run {
  const T* values;
  const T* weights;
  size_t stride, count;

  template <class V>
  [[nodiscard]] FL_INLINE V value(size_t i) const {
    return V::load(values + i * stride);
  }
  template <class V>
  [[nodiscard]] FL_INLINE V weight(size_t i) const {
    return V::load(weights + i * stride);
  }
};

// A sum, and what rounding has taken from it.
template <class V>
struct Total {
  V high = 0.0, low = 0.0;

  FL_INLINE static Total load(States at) {
    return {V::load(at.data), V::load(at.data + at.stride)};
  }
  FL_INLINE void store(States at) const {
    high.store(at.data);
    low.store(at.data + at.stride);
  }

  FL_INLINE void add(const V& x) {
    const V sum = high + x;
    const V taken = sum - high;
    low = low + ((high - (sum - taken)) + (x - taken));
    high = sum;
  }

  template <class T>
  FL_INLINE void add(const Run<T>& run) {
    V sum = run.template value<V>(0);
    for (size_t i = 1; i < run.count; ++i) sum = sum + run.template value<V>(i);
    add(sum);
  }

  FL_INLINE void merge(const Total& other) {
    low = low + other.low;
    add(other.high);
  }

  // The correction of an infinite sum is NaN, and means nothing.
  [[nodiscard]] FL_INLINE V sum() const { return select(abs(high) < infinity, high + low, high); }

  [[nodiscard]] FL_INLINE V result(const V& weight, Finish how) const {
    if (how == Finish::sum) return sum();
    return select(weight < infinity, sum() / weight, V(not_a_number));
  }
};

// The largest of values that are never negative.
template <class V>
struct Largest {
  V peak = 0.0;

  FL_INLINE static Largest load(States at) { return {V::load(at.data)}; }
  FL_INLINE void store(States at) const { peak.store(at.data); }

  FL_INLINE void merge(const Largest& other) {
    // NOLINTNEXTLINE(misc-redundant-expression): true for NaN, which must win.
    peak = select((other.peak > peak) | (other.peak != other.peak), other.peak, peak);
  }

  template <class T>
  FL_INLINE void add(const Run<T>& run) {
    V largest = 0.0;
    V sum = 0.0;  // Keeps any NaN, which max may drop.
    for (size_t i = 0; i < run.count; ++i) {
      largest = max(largest, run.template value<V>(i));
      sum = sum + run.template value<V>(i);
    }
    merge({select(sum >= 0.0, largest, sum)});
  }

  [[nodiscard]] FL_INLINE V result(const V& weight, Finish /*how*/) const {
    return select(weight > 0.0, peak, V(not_a_number));
  }
};

// A weighted variance. The mean has twice the digits of a float64, so that a large offset costs
// nothing, and equal values have a variance of exactly 0.
template <class V>
struct Variance {
  Total<V> weight, mean, squares;

  FL_INLINE static States field(States at, size_t f) {
    return {at.data + f * at.stride, at.stride};
  }
  FL_INLINE static Variance load(States at) {
    return {Total<V>::load(at), Total<V>::load(field(at, 2)), Total<V>::load(field(at, 4))};
  }
  FL_INLINE void store(States at) const {
    weight.store(at);
    mean.store(field(at, 2));
    squares.store(field(at, 4));
  }

  // The pairwise update of Chan, Golub and LeVeque, as a step from the heavier side's mean.
  FL_INLINE void merge(const Variance& other) {
    const V mine = weight.sum();
    const V theirs = other.weight.sum();
    const auto heavier = theirs > mine;
    const V gap = (other.mean.high - mean.high) + (other.mean.low - mean.low);
    const V step = gap * (min(mine, theirs) / select(mine + theirs > 0.0, mine + theirs, V(1.0)));
    mean = {select(heavier, other.mean.high, mean.high), select(heavier, other.mean.low, mean.low)};
    mean.add(select(heavier, -step, step));
    squares.merge(other.squares);
    squares.add(step * gap * max(mine, theirs));
    weight.merge(other.weight);
  }

  template <class T>
  FL_INLINE void add(const Run<T>& run) {
    merge(run.weights != nullptr ? of<true>(run) : of<false>(run));
  }

  // Sums about the heaviest element. That lies within the spread, so the run's length bounds
  // the cancellation.
  template <bool Weighted, class T>
  FL_INLINE static Variance of(const Run<T>& run) {
    V pivot = run.template value<V>(0);
    V total = static_cast<double>(run.count);
    if constexpr (Weighted) {
      V heaviest = total = run.template weight<V>(0);
      for (size_t i = 1; i < run.count; ++i) {
        const V w = run.template weight<V>(i);
        pivot = select(w > heaviest, run.template value<V>(i), pivot);
        heaviest = max(w, heaviest);
        total = total + w;
      }
    }
    if (run.count == 1) return {{total}, {pivot}, {pivot * 0.0}};
    V moment = 0.0;
    V sum = 0.0;
    for (size_t i = 0; i < run.count; ++i) {
      const V deviation = run.template value<V>(i) - pivot;
      const V weighted = Weighted ? run.template weight<V>(i) * deviation : deviation;
      moment = moment + weighted;
      sum = fma(weighted, deviation, sum);
    }
    const V offset = moment / select(total > 0.0, total, V(1.0));
    sum = select(sum < infinity, fnma(moment, offset, sum), sum);
    return {{total}, {pivot, offset}, {sum}};
  }

  [[nodiscard]] FL_INLINE V result(const V& /*weight*/, Finish /*how*/) const {
    return squares.sum() / weight.sum();
  }
};

}  // namespace fusedloss
