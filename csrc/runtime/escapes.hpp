// The signs that a sweep's sums may not be what they seem.
#pragma once

#include <stdexcept>

#include "runtime/dispatch.hpp"
#include "simd/scalar.hpp"

namespace fusedloss {

// Without them, a sum of 0 is a perfect fit and an infinite one has an infinite term.
struct Escapes {
  bool overflow = false, underflow = false;
  bool negative_infinity = false;  // A term that may cancel a positive one.

  explicit operator bool() const { return overflow || underflow || negative_infinity; }

  void merge(const Escapes& other) {
    overflow = overflow || other.overflow;
    underflow = underflow || other.underflow;
    negative_infinity = negative_infinity || other.negative_infinity;
  }
};

// So large that no number of further rows brings a plain mean back into range: inf is right.
inline bool is_hopeless(Wide x) { return static_cast<bool>(x > Wide(0x1p1000) * 0x1p100); }

// Underflow matters in either precision: a weight, a parameter or a root can magnify what it lost.
using EitherEndWatch = RangeWatch<float>;

// What this thread's arithmetic has done since the watch began.
class EscapeWatch {
 public:
  [[nodiscard]] bool left_range() const { return either_end_.left_range(); }

  // An overflow hides whether there was an underflow too.
  [[nodiscard]] Escapes seen() const {
    return left_range() ? Escapes{upper_end_.left_range(), true} : Escapes{};
  }

 private:
  EitherEndWatch either_end_;
  RangeWatch<double> upper_end_;
};

// A result needs a number that float64 does not hold.
struct OutOfRange : std::range_error {
  explicit OutOfRange(
      const char* why =
          "a sum over the elements leaves the range of float64: rescale the data or the weights")
      : std::range_error(why) {}
};

}  // namespace fusedloss
