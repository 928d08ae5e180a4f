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
  static constexpr size_t fields = 2;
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
  static constexpr size_t fields = 1;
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

// How many elements have the highest value, which is never negative. An element that is left out
// has the value 0, and the others have the number of their head, so each target counts once.
template <class V>
struct Count {
  static constexpr size_t fields = 2;
  Largest<V> head;
  V count = 0.0;

  FL_INLINE static Count load(States at) {
    return {Largest<V>::load(at), V::load(at.data + at.stride)};
  }
  FL_INLINE void store(States at) const {
    head.store(at);
    count.store(at.data + at.stride);
  }

  FL_INLINE void merge(const Count& other) {
    count = select(other.head.peak > head.peak, V(0.0), count) +
            select(head.peak > other.head.peak, V(0.0), other.count);
    head.merge(other.head);
  }

  template <class T>
  FL_INLINE void add(const Run<T>& run) {
    Count own;
    own.head.add(run);
    for (size_t i = 0; i < run.count; ++i) {
      own.count = own.count + select(run.template value<V>(i) == own.head.peak, V(1.0), 0.0);
    }
    own.count = select(own.head.peak > 0.0, own.count, 0.0);
    merge(own);
  }

  [[nodiscard]] FL_INLINE V result(const V& /*weight*/, Finish /*how*/) const {
    return select(head.peak > 0.0, count, head.peak);
  }
};

// A weighted variance or, if `Paired`, the covariance with the target. A mean has twice the digits
// of a float64, so that a large offset costs nothing, and equal values have a variance of exactly
// 0.
template <class V, bool Paired>
struct Moments {
  static constexpr size_t fields = Paired ? 8 : 6;
  Total<V> weight, mean, squares;
  Total<V> partner_mean = {};  // Only if `Paired`. `squares` are then the products.

  FL_INLINE static States field(States at, size_t f) {
    return {at.data + f * at.stride, at.stride};
  }
  FL_INLINE static Moments load(States at) {
    return {Total<V>::load(at), Total<V>::load(field(at, 2)), Total<V>::load(field(at, 4)),
            Paired ? Total<V>::load(field(at, 6)) : Total<V>{}};
  }
  FL_INLINE void store(States at) const {
    weight.store(at);
    mean.store(field(at, 2));
    squares.store(field(at, 4));
    if constexpr (Paired) partner_mean.store(field(at, 6));
  }

  // The pairwise update of Chan, Golub and LeVeque, as a step from the heavier side's mean.
  FL_INLINE void merge(const Moments& other) {
    const V mine = weight.sum();
    const V theirs = other.weight.sum();
    const V share = min(mine, theirs) / select(mine + theirs > 0.0, mine + theirs, V(1.0));
    const V gap = move(mean, other.mean, share, theirs > mine);
    V partner_gap = gap;  // NOLINT(performance-*): it changes if `Paired`.
    if constexpr (Paired)
      partner_gap = move(partner_mean, other.partner_mean, share, theirs > mine);
    squares.merge(other.squares);
    squares.add(gap * share * partner_gap * max(mine, theirs));
    weight.merge(other.weight);
  }

  // Returns the gap that there was between the two means.
  FL_INLINE static V move(Total<V>& own, const Total<V>& other, const V& share,
                          const typename V::Mask& heavier) {
    const V gap = (other.high - own.high) + (other.low - own.low);
    const V step = gap * share;
    own = {select(heavier, other.high, own.high), select(heavier, other.low, own.low)};
    own.add(select(heavier, -step, step));
    return gap;
  }

  template <class T>
  FL_INLINE void add(const Run<T>& run) {
    merge(run.weights != nullptr ? of<true>(run) : of<false>(run));
  }

  // The target of an element that is left out may be anything.
  template <bool Weighted, class T>
  FL_INLINE static V partner(const Run<T>& run, size_t i) {
    if constexpr (!Paired) {
      return run.template value<V>(i);
    } else {
      const V y = V::load(run.values + partner_offset + i * run.stride);
      return Weighted ? select(run.template weight<V>(i) > 0.0, y, 0.0) : y;
    }
  }

  // Sums about the heaviest element. That lies within the spread, so the run's length bounds
  // the cancellation.
  template <bool Weighted, class T>
  FL_INLINE static Moments of(const Run<T>& run) {
    V pivot = run.template value<V>(0);
    V partner_pivot = partner<Weighted>(run, 0);
    V total = static_cast<double>(run.count);
    if constexpr (Weighted) {
      V heaviest = total = run.template weight<V>(0);
      for (size_t i = 1; i < run.count; ++i) {
        const V w = run.template weight<V>(i);
        pivot = select(w > heaviest, run.template value<V>(i), pivot);
        partner_pivot = select(w > heaviest, partner<Weighted>(run, i), partner_pivot);
        heaviest = max(w, heaviest);
        total = total + w;
      }
    }
    if (run.count == 1) return {{total}, {pivot}, {pivot * 0.0}, {partner_pivot}};
    V moment = 0.0;
    V partner_moment = 0.0;
    V sum = 0.0;
    for (size_t i = 0; i < run.count; ++i) {
      const V w = Weighted ? run.template weight<V>(i) : V(1.0);
      const V deviation = run.template value<V>(i) - pivot;
      const V partner_deviation = Paired ? partner<Weighted>(run, i) - partner_pivot : deviation;
      const V weighted = Weighted ? w * deviation : deviation;
      moment = moment + weighted;
      partner_moment = partner_moment + (Weighted ? w * partner_deviation : partner_deviation);
      sum = fma(weighted, partner_deviation, sum);
    }
    const V divisor = select(total > 0.0, total, V(1.0));
    const V offset = moment / divisor;
    const V partner_shift = Paired ? partner_moment / divisor : offset;
    sum = select(sum < infinity, fnma(moment, partner_shift, sum), sum);
    return {{total}, {pivot, offset}, {sum}, {partner_pivot, partner_shift}};
  }

  [[nodiscard]] FL_INLINE V result(const V& /*weight*/, Finish /*how*/) const {
    return squares.sum() / weight.sum();
  }
};

template <class V>
using Variance = Moments<V, false>;
template <class V>
using Covariance = Moments<V, true>;

}  // namespace fusedloss
