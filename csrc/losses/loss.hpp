// What a loss is: a function from a Point to its Terms, written once for every number type V.
//
// The value must come out NaN or infinite whenever an input is NaN, and whenever a vector can't
// give the right terms. The driver then looks at that element again, in the wide type.
//
// A loss may also have:
//   bad_target, bad_prediction, bad_third   where an input is outside the domain; false for NaN
//   limit                                   the terms at an infinity that the formula can't take
#pragma once

#include <optional>
#include <span>

#include "simd/math.hpp"

namespace fusedloss {

using Parameters = std::span<const double>;

template <class V>
struct Point {
  V y, p;
  V third = 1.0;                 // A scale, or the head's level.
  V next = 1.0, previous = 1.0;  // The neighbouring heads, or +inf and −inf where there are none.

  [[nodiscard]] FL_INLINE V r() const { return p - y; }
};

template <class V>
struct Terms {
  V value;
  V grad = 0.0, hess = 0.0;
  V grad_third = 0.0, hess_third = 0.0;
};

using Limit = std::optional<Terms<Wide>>;

enum class Reads : unsigned char { pair, scale, levels, levels_and_neighbours };

// A loss inherits these, and overrides the ones that differ.
struct Traits {
  static constexpr Reads reads = Reads::pair;
  static constexpr bool differentiable = true;
  static constexpr bool needs_double = false;
  // One long chain of dependent steps, which runs faster with more vectors in lock step.
  static constexpr bool is_serial = false;
  // Time per element in units of MSE's, roughly. It decides when threads pay.
  static constexpr int cost = 1;
};

inline bool is_infinite(Wide x) { return std::isinf(x.number); }

// A threshold that float32 compares with exactly: x > level is x > floor for every x of that type.
struct Threshold {
  Constant floor, rest;

  explicit Threshold(double level) : floor(level) {
    if (floor.as_float > level) floor.as_float = std::nextafter(floor.as_float, 0.0F);
    rest.as_float = static_cast<float>(level - floor.as_float);
  }
};

}  // namespace fusedloss
