// What a loss is: a function from a Point to its Terms, written once for every number type V.
//
// The value must come out NaN or infinite whenever an input is NaN, and whenever a vector can't
// give the right terms. The driver then looks at that element again, in the wide type.
//
// A loss may also have:
//   bad_target, bad_prediction, bad_spread  where an input is outside the domain; false for NaN.
//                                           A vector may say so of more, but not one number
//   limit                                   the terms at an infinity that the formula can't take
#pragma once

#include <optional>
#include <span>

#include "losses/arguments.hpp"
#include "simd/math.hpp"

namespace fusedloss {

using Parameters = std::span<const double>;

template <class V>
struct Point {
  V y, p;
  V further[most_predicted - 1] = {1.0, 1.0};  // The predicted arguments after p.
  V level = 1.0;
  V next = 1.0, previous = 1.0;  // The neighbouring heads, or +inf and −inf where there are none.

  [[nodiscard]] FL_INLINE V r() const { return p - y; }
  [[nodiscard]] FL_INLINE const V& spread() const { return further[0]; }
};

template <class V>
struct Derivatives {
  V grad, hess;
};

template <class V>
struct Terms {
  V value;
  V grad = 0.0, hess = 0.0;
  Derivatives<V> further[most_predicted - 1] = {{0.0, 0.0}, {0.0, 0.0}};
};

// The terms of a loss that predicts two arguments.
template <class V>
FL_INLINE Terms<V> with_spread(const V& value, const V& grad, const V& hess, const V& by_spread,
                               const V& twice_by_spread) {
  return {value, grad, hess, {{by_spread, twice_by_spread}, {0.0, 0.0}}};
}

using Limit = std::optional<Terms<Wide>>;

// A loss inherits these, and overrides the ones that differ.
struct Traits {
  // How many numbers its constructor reads, and how many arguments it predicts.
  static constexpr size_t parameters = 0;
  static constexpr size_t predicted = 1;
  static constexpr bool has_spread = true;  // A second predicted argument is a spread.
  static constexpr Heads heads = Heads::none;
  static constexpr bool differentiable = true;
  static constexpr bool needs_double = false;
  // One long chain of dependent steps, which runs faster with more vectors in lock step.
  static constexpr bool is_serial = false;
  // Many chains at once, which fill the registers by themselves and are slow to compile.
  static constexpr bool is_broad = false;
  // Time per element in units of MSE's, roughly. It decides when threads pay.
  static constexpr int cost = 1;
};

inline bool is_infinite(Wide x) { return isinf(x.number); }

// A threshold that float32 compares with exactly: x > level is x > floor for every x of that type.
struct Threshold {
  Constant floor, rest;

  explicit Threshold(double level) : floor(level) {
    if (floor.as_float > level) floor.as_float = std::nextafter(floor.as_float, 0.0F);
    rest.as_float = static_cast<float>(level - floor.as_float);
  }
};

}  // namespace fusedloss
