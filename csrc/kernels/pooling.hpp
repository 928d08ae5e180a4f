// The one rule that makes a loss's value from its statistics, and its derivatives from theirs.
#pragma once

#include "simd/scalar.hpp"

namespace fusedloss {

// offset + factor·q, or offset + factor·√q, where q is a finished statistic or a ratio of two.
struct Pooling {
  static constexpr size_t none = ~size_t{0};

  // Positions among the statistics.
  size_t above = 0, below = none;
  // Where this one is infinite, so is `above`, although infinite terms leave a variance NaN.
  size_t witness = none;
  bool root = false;
  // The witness is a second denominator instead: the value is above/√(below·witness), within ±1.
  bool correlation = false;
  double factor = 1, offset = 0;

  [[nodiscard]] FL_INLINE bool is_ratio() const { return below != none; }
  // Whether the value is the statistic itself.
  [[nodiscard]] FL_INLINE bool is_direct() const {
    return !root && !is_ratio() && witness == none && factor == 1 && offset == 0;
  }

  // A statistic that the rule lacks counts as 1. A denominator of 0 gives NaN.
  template <class V>
  [[nodiscard]] FL_INLINE V value(V top, const V& bottom = 1.0, const V& witnessed = 1.0) const {
    if (correlation) {
      // Equal variances give exactly 1 for a perfect fit, and separate roots stay in range.
      const V both = select(bottom == witnessed, bottom, sqrt(bottom) * sqrt(witnessed));
      top = select(both > 0.0, top / both, V(not_a_number));
      return select(abs(top) > 1.0, times_sign(V(1.0), top), top);
    }
    // NOLINTNEXTLINE(misc-redundant-expression): true for NaN.
    top = select((top != top) & (witnessed == infinity), witnessed, top);
    if (is_ratio()) top = select(bottom == 0.0, V(not_a_number), top / bottom);
    const V scaled = (root ? sqrt(top) : top) * factor;
    return offset == 0 ? scaled : scaled + offset;
  }

  // The reciprocal of the value's derivative f′ by `top`, which only a root reads.
  template <class V>
  [[nodiscard]] FL_INLINE V divisor(const V& top, const V& bottom) const {
    const V linear = bottom * (1 / factor);
    return root ? linear * (sqrt(top / bottom) * 2.0) : linear;
  }

  // −f″/f′² under a root.
  template <class V>
  [[nodiscard]] FL_INLINE V bend(const V& top, const V& bottom) const {
    return 1.0 / (sqrt(top / bottom) * factor);
  }
};

}  // namespace fusedloss
