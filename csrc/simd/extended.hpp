// A floating-point number with 64 binary digits and sizes from 2⁻¹⁶⁴⁴⁵ to 2¹⁶³⁸⁴, made of integers.
// So it gives the same bits on every platform, and raises no overflow or underflow flag.
//
// It has IEEE 754's infinities, NaN and signed zeros, but no subnormals. Arithmetic, the square
// root and conversions round to nearest, with ties to even. tests/core/test_wide.py holds it to
// that.
#pragma once

#include <concepts>
#include <cstdint>

#include "platform/integers.hpp"

namespace fusedloss {

class Extended {
  // One scalar, as passing a struct to each operation would triple the time to compile a loss.
  enum class Bits : Uint128 {};

 public:
  static constexpr int32_t least_exponent = -16445, greatest_exponent = 16383;
  // Far enough outside those that a sum with any other exponent is outside too.
  static constexpr int32_t of_zero = -0x100000, of_special = 0x100000;
  static constexpr uint64_t leading_digit = uint64_t{1} << 63U;

  Extended() = default;
  FL_INLINE constexpr Extended(uint64_t digits, int32_t exponent, uint32_t negative)
      : bits_{Uint128{uint64_t{negative} << 32U | static_cast<uint32_t>(exponent)} << 64U |
              digits} {}
  FL_INLINE Extended(double x) : bits_(widen(x)) {}
  FL_INLINE Extended(std::integral auto x) : bits_(widen(static_cast<double>(x))) {}
  // Such a number would lose digits on the way, and on some platforms alone.
  template <std::floating_point T>
    requires(!std::same_as<T, double> && !std::same_as<T, float>)
  Extended(T x) = delete;

  FL_INLINE explicit operator double() const { return narrow<double>(bits_); }
  FL_INLINE explicit operator float() const { return narrow<float>(bits_); }

  // The size is digits·2^(exponent − 63). All but zero have the leading digit, and infinity no
  // other.
  [[nodiscard]] FL_INLINE uint64_t digits() const { return static_cast<uint64_t>(bits_); }
  [[nodiscard]] FL_INLINE int32_t exponent() const { return static_cast<int32_t>(upper()); }
  [[nodiscard]] FL_INLINE uint32_t negative() const {
    return static_cast<uint32_t>(upper() >> 32U);
  }

  FL_INLINE friend Extended operator-(Extended x) { return Bits{Uint128(x.bits_) ^ sign_bit}; }
  FL_INLINE friend Extended operator+(Extended a, Extended b) { return sum(a.bits_, b.bits_); }
  FL_INLINE friend Extended operator-(Extended a, Extended b) { return a + -b; }
  FL_INLINE friend Extended operator*(Extended a, Extended b) { return product(a.bits_, b.bits_); }
  FL_INLINE friend Extended operator/(Extended a, Extended b) { return quotient(a.bits_, b.bits_); }
  FL_INLINE friend bool operator==(Extended a, Extended b) { return equal(a.bits_, b.bits_); }
  FL_INLINE friend bool operator<(Extended a, Extended b) { return less(a.bits_, b.bits_); }
  FL_INLINE friend bool operator<=(Extended a, Extended b) { return at_most(a.bits_, b.bits_); }
  FL_INLINE friend bool operator>(Extended a, Extended b) { return b < a; }
  FL_INLINE friend bool operator>=(Extended a, Extended b) { return b <= a; }

  // By Horner's rule, with the highest power first.
  friend Extended polynomial(Extended x, const double* terms, size_t count) noexcept;

  // These mean what their namesakes in <cmath> do. Call them without `std::`.
  FL_INLINE friend bool isfinite(Extended x) { return x.exponent() != of_special; }
  FL_INLINE friend bool isinf(Extended x) { return !isfinite(x) && x.digits() == leading_digit; }
  FL_INLINE friend bool isnan(Extended x) { return !isfinite(x) && x.digits() != leading_digit; }
  FL_INLINE friend Extended abs(Extended x) { return Bits{Uint128(x.bits_) & ~sign_bit}; }
  friend Extended sqrt(Extended x) noexcept;
  friend Extended round(Extended x) noexcept;
  friend Extended ldexp(Extended x, int power) noexcept;
  friend Extended frexp(Extended x, int* power) noexcept;
  // Each of these is within 0.51 of its own last digit.
  friend Extended exp(Extended x) noexcept;
  friend Extended expm1(Extended x) noexcept;
  friend Extended log(Extended x) noexcept;
  friend Extended pow(Extended base, Extended power) noexcept;
  friend Extended sin(Extended x) noexcept;  // For |x| < 2. It is NaN elsewhere.

 private:
  static constexpr Uint128 sign_bit = Uint128{1} << 96U;

  FL_INLINE Extended(Bits bits) : bits_(bits) {}
  [[nodiscard]] FL_INLINE uint64_t upper() const {
    return static_cast<uint64_t>(Uint128(bits_) >> 64U);
  }

  FL_PURE static Bits widen(double x) noexcept;
  template <class T>
  FL_PURE static T narrow(Bits bits) noexcept;
  FL_PURE static Bits sum(Bits a, Bits b) noexcept;
  FL_PURE static Bits product(Bits a, Bits b) noexcept;
  FL_PURE static Bits quotient(Bits a, Bits b) noexcept;
  FL_PURE static bool equal(Bits a, Bits b) noexcept;
  FL_PURE static bool less(Bits a, Bits b) noexcept;
  FL_PURE static bool at_most(Bits a, Bits b) noexcept;

  Bits bits_;
};

constexpr Extended extended_pi{0xc90fdaa22168c235, 1, 0};

}  // namespace fusedloss
