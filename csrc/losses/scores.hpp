// The quantities that scores and divisors summarise. They have no derivatives.
#pragma once

#include "losses/loss.hpp"

namespace fusedloss {

// Weighted, this gives the weights themselves.
struct One : Traits {
  static constexpr bool differentiable = false;

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& /*at*/) const {
    return {1.0};
  }
};

// The target itself, of which this takes the mean.
struct Itself : Traits {
  static constexpr bool differentiable = false;

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    return {at.y};
  }
};

// Finds missing values, and takes any others.
struct Present : Traits {
  static constexpr bool differentiable = false;

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    // NOLINTNEXTLINE(misc-redundant-expression): true for NaN.
    return {nan_where((at.y != at.y) | (at.p != at.p), V(0.0))};
  }
};

// 1, or the number of the element's head, which travels as a level below 0.
template <Heads Given>
struct Counted : Traits {
  static constexpr Heads heads = Given;
  static constexpr bool differentiable = false;

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    return {Present{}(at).value + abs(at.level)};
  }
};

struct Residual : Traits {
  static constexpr bool differentiable = false;

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    return {at.r()};
  }
};

// A score divides by the size or the spread of the target, so an infinite one gives inf/inf.
template <bool Magnitude>
struct Target : Traits {
  static constexpr bool differentiable = false;

  template <class V>
  FL_INLINE static auto bad_target(const Point<V>& at) {
    return abs(at.y) == infinity;
  }

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    return {Magnitude ? abs(at.y) : at.y};
  }
};

struct Prediction : Traits {
  static constexpr bool differentiable = false;

  template <class V>
  FL_INLINE static auto bad_prediction(const Point<V>& at) {
    return abs(at.p) == infinity;
  }

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    return {at.p};
  }
};

// Marks the elements that make the root of a mean square infinite.
struct Unbounded : Traits {
  static constexpr bool differentiable = false;
  static constexpr bool needs_double = true;

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    return {select((abs(at.y) == infinity) | (abs(at.p) == infinity), V(1.0), 0.0)};
  }
};

}  // namespace fusedloss
