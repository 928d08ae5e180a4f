// Losses of the error relative to the size of the target.
#pragma once

#include "losses/loss.hpp"

namespace fusedloss {

struct Percentage : Traits {
  static constexpr size_t parameters = 1;
  static constexpr int cost = 2;
  Constant floor;
  explicit Percentage(Parameters given) : floor(given[0]) {}

  template <class V>
  [[nodiscard]] FL_INLINE V divisor(const Point<V>& at) const {
    return max(abs(at.y), V(floor));
  }

  template <class V>
  [[nodiscard]] FL_INLINE auto bad_target(const Point<V>& at) const {
    return divisor(at) == 0.0;
  }

  static Limit limit(const Point<Wide>& at) {
    if (!is_infinite(at.y) || is_infinite(at.p)) return {};
    return {{100.0}};
  }

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    const V r = at.r();
    const V slope = 100.0 / divisor(at);
    return {abs(r) * slope, select(r == 0.0, V(0.0), times_sign(slope, r))};
  }
};

struct SymmetricPercentage : Traits {
  static constexpr int cost = 3;

  static Limit limit(const Point<Wide>& at) {
    if (!is_infinite(at.r())) return {};
    // Opposite signs give 200 however fast each grows.
    return {{200.0}};
  }

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    const V r = at.r();
    const V size = abs(at.y) + abs(at.p);
    const V inverse = 1.0 / select(size == 0.0, V(1.0), size);
    // 2|y| where the signs agree, |y| at p = 0, and 0 where the loss is flat at 200.
    const V pull = fma(sign(at.p), at.y, abs(at.y));
    const V grad = pull * inverse * inverse * (sign(r) * 200.0);
    const V share = abs(r) / select(size == 0.0, V(1.0), size);
    return {share * 200.0, grad, grad * inverse * (sign(at.p) * -2.0)};
  }
};

struct SquaredLog : Traits {
  static constexpr int cost = 4;

  template <class V>
  FL_INLINE static auto bad_target(const Point<V>& at) {
    return at.y <= -1.0;
  }

  template <class V>
  FL_INLINE static auto bad_prediction(const Point<V>& at) {
    return at.p <= -1.0;
  }

  static Limit limit(const Point<Wide>& at) {
    if (!is_infinite(at.p) || is_infinite(at.y)) return {};
    return {{infinity}};
  }

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    // One logarithm of the ratio, since a difference of two would cancel near a good fit.
    const V inverse = 1.0 / (at.p + 1.0);
    const V gap = Logarithm<V>((at.y + 1.0) * inverse, (at.y - at.p) * inverse).value();
    const V twice = inverse + inverse;
    return {gap * gap, -(gap * twice), (gap + 1.0) * twice * inverse};
  }
};

}  // namespace fusedloss
