// A result on its way to an Extended, with twice the digits.
#pragma once

#include <bit>

#include "simd/extended.hpp"

namespace fusedloss {

constexpr uint64_t high_half(Uint128 x) { return static_cast<uint64_t>(x >> 64U); }
constexpr uint64_t low_half(Uint128 x) { return static_cast<uint64_t>(x); }

constexpr Extended signed_zero(uint32_t negative) { return {0, Extended::of_zero, negative}; }
constexpr Extended signed_infinity(uint32_t negative) {
  return {Extended::leading_digit, Extended::of_special, negative};
}
constexpr Extended extended_nan{Extended::leading_digit | Extended::leading_digit >> 1U,
                                Extended::of_special, 0};

// Zero or infinity, if the exponent is out of range.
FL_INLINE Extended within_range(Extended x) {
  if (x.exponent() > Extended::greatest_exponent) [[unlikely]]
    return signed_infinity(x.negative());
  if (x.exponent() < Extended::least_exponent) [[unlikely]]
    return signed_zero(x.negative());
  return x;
}

// The size is digits·2^(exponent − 127).
struct Unrounded {
  Uint128 digits;
  int32_t exponent;
  uint32_t negative;

  FL_INLINE static Unrounded of(Extended x) {
    return {Uint128{x.digits()} << 64U, x.exponent(), x.negative()};
  }

  // With its leading digit first, if it has one.
  [[nodiscard]] FL_INLINE Unrounded normalised() const {
    if (high_half(digits) != 0) [[likely]] {
      const unsigned zeros = std::countl_zero(high_half(digits)) & 63U;
      return {digits << zeros, exponent - static_cast<int>(zeros), negative};
    }
    if (digits == 0) return {0, Extended::of_zero, negative};
    const int zeros = 64 + std::countl_zero(low_half(digits));
    return {digits << zeros, exponent - zeros, negative};
  }

  // Of a normalised number.
  [[nodiscard]] FL_INLINE Extended rounded() const {
    const uint64_t kept = high_half(digits);
    const auto up = static_cast<uint64_t>(low_half(digits) > Extended::leading_digit - (kept & 1U));
    if (kept + up == 0) [[unlikely]]
      return within_range({Extended::leading_digit, exponent + 1, negative});
    return within_range({kept + up, exponent, negative});
  }
};

}  // namespace fusedloss
