// Extended's arithmetic. It is out of line, as every loss would otherwise compile its own copies.
#include "simd/extended.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "simd/unrounded.hpp"

namespace fusedloss {
namespace {

// Orders all but NaN by size.
FL_INLINE Int128 size_of(Extended x) {
  return Int128{x.exponent()} * (Int128{1} << 64U) + x.digits();
}

FL_INLINE bool are_zeros(Extended a, Extended b) { return (a.digits() | b.digits()) == 0; }

FL_INLINE bool has_nan(Extended a, Extended b) { return isnan(a) || isnan(b); }

FL_INLINE bool is_ordinary(Extended x) { return x.digits() != 0 && isfinite(x); }

FL_INLINE bool precedes(Extended a, Extended b) {
  if (a.negative() != b.negative()) return a.negative() != 0 && !are_zeros(a, b);
  return a.negative() != 0 ? size_of(b) < size_of(a) : size_of(a) < size_of(b);
}

// Where b is no larger than a.
FL_INLINE Extended ordered_sum(Extended a, Extended b) {
  if (!isfinite(a)) return isinf(b) && a.negative() != b.negative() ? extended_nan : a;
  if (a.digits() == 0) return signed_zero(a.negative() & b.negative());
  const auto gap = static_cast<unsigned>(a.exponent() - b.exponent());
  if (gap > 65) return a;
  // The first place stays free for a carry. A digit that drops off the end can still break a tie.
  Uint128 small = (Uint128{b.digits()} << 63U) >> gap;
  if (gap > 63) [[unlikely]]
    small |= static_cast<uint64_t>(b.digits() << (127 - gap) != 0);
  const Uint128 flip = -Uint128{a.negative() ^ b.negative()};
  const Uint128 sum = (Uint128{a.digits()} << 63U) + ((small ^ flip) - flip);
  if (sum == 0) return signed_zero(0);
  return Unrounded{sum, a.exponent() + 1, a.negative()}.normalised().rounded();
}

FL_INLINE Extended add(Extended a, Extended b) {
  return size_of(a) < size_of(b) ? ordered_sum(b, a) : ordered_sum(a, b);
}

FL_INLINE Extended multiply(Extended a, Extended b) {
  const uint32_t negative = a.negative() ^ b.negative();
  const Uint128 product = Uint128{a.digits()} * b.digits();
  if (!isfinite(a) || !isfinite(b)) [[unlikely]]
    return has_nan(a, b) || product == 0 ? extended_nan : signed_infinity(negative);
  if (product == 0) return signed_zero(negative);
  const auto carry = static_cast<unsigned>(product >> 127U);
  const int32_t exponent = a.exponent() + b.exponent() + static_cast<int32_t>(carry);
  return Unrounded{product << (carry ^ 1U), exponent, negative}.rounded();
}

FL_INLINE Extended divide(Extended a, Extended b) {
  const uint32_t negative = a.negative() ^ b.negative();
  if (!is_ordinary(a) || !is_ordinary(b)) [[unlikely]] {
    if (has_nan(a, b) || a.exponent() == b.exponent()) return extended_nan;
    return a.exponent() > b.exponent() ? signed_infinity(negative) : signed_zero(negative);
  }
  const auto smaller = static_cast<unsigned>(a.digits() < b.digits());
  const Uint128 dividend = (Uint128{a.digits()} << 63U) << smaller;
  const uint64_t quotient = short_quotient(dividend, b.digits());
  const uint64_t rest = low_half(dividend) - quotient * b.digits();
  // A quotient is never halfway between two numbers, and never rounds up to a power of 2.
  const auto up = static_cast<uint64_t>(rest > b.digits() - rest);
  return within_range(
      {quotient + up, a.exponent() - b.exponent() - static_cast<int32_t>(smaller), negative});
}

FL_INLINE Extended from_double(double x) {
  const auto bits = std::bit_cast<uint64_t>(x);
  const auto sign = static_cast<uint32_t>(bits >> 63U);
  const auto biased = static_cast<int32_t>((bits >> 52U) & 0x7ffU);
  const uint64_t fraction = (bits << 11U) & ~Extended::leading_digit;
  if (biased != 0) {
    return {fraction | Extended::leading_digit,
            biased == 0x7ff ? Extended::of_special : biased - 1023, sign};
  }
  if (fraction == 0) return signed_zero(sign);
  const int zeros = std::countl_zero(fraction);
  return {fraction << zeros, -1022 - zeros, sign};
}

}  // namespace

auto Extended::widen(double x) noexcept -> Bits { return from_double(x).bits_; }
auto Extended::sum(Bits a, Bits b) noexcept -> Bits { return add(a, b).bits_; }
auto Extended::product(Bits a, Bits b) noexcept -> Bits { return multiply(a, b).bits_; }
auto Extended::quotient(Bits a, Bits b) noexcept -> Bits { return divide(a, b).bits_; }

bool Extended::equal(Bits a, Bits b) noexcept {
  return (a == b && !has_nan(a, b)) || are_zeros(a, b);
}
bool Extended::less(Bits a, Bits b) noexcept { return precedes(a, b) && !has_nan(a, b); }
bool Extended::at_most(Bits a, Bits b) noexcept { return !precedes(b, a) && !has_nan(a, b); }

template <class T>
T Extended::narrow(Bits bits) noexcept {
  const Extended x = bits;
  using Limits = std::numeric_limits<T>;
  using Word = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr int least_normal = Limits::min_exponent - 1;
  Word size = 0;
  if (x.exponent() >= Limits::max_exponent) {
    size = std::bit_cast<Word>(isnan(x) ? Limits::quiet_NaN() : Limits::infinity());
  } else if (x.exponent() >= least_normal - Limits::digits) {
    const int dropped = 64 - Limits::digits + std::max(least_normal - x.exponent(), 0);
    const Uint128 parts = Uint128{x.digits()} << (64 - dropped);
    const uint64_t kept = high_half(parts);
    const auto up = static_cast<uint64_t>(low_half(parts) > leading_digit - (kept & 1U));
    // The leading digit, and any carry, run on into the exponent.
    const auto biased = static_cast<uint64_t>(std::max(x.exponent() - least_normal, 0));
    size = static_cast<Word>((biased << (Limits::digits - 1)) + kept + up);
  }
  return std::bit_cast<T>(static_cast<Word>(size | Word{x.negative()} << (8 * sizeof(T) - 1)));
}

template float Extended::narrow<float>(Bits) noexcept;
template double Extended::narrow<double>(Bits) noexcept;

Extended polynomial(Extended x, const double* terms, size_t count) noexcept {
  Extended sum = from_double(terms[0]);
  for (size_t i = 1; i < count; ++i) sum = add(multiply(sum, x), from_double(terms[i]));
  return sum;
}

Extended sqrt(Extended x) noexcept {
  if (x.negative() != 0 && x.digits() != 0) return extended_nan;
  if (!is_ordinary(x)) return x;
  const Uint128 square = Uint128{x.digits()} << (63 + (x.exponent() & 1));
  // A float64 root, made a little too small, and one step of Newton's method that stays below.
  const double rough = std::sqrt(static_cast<double>(static_cast<int64_t>(square >> 66U)));
  uint64_t root = (static_cast<uint64_t>(static_cast<int64_t>(rough * 0x1p31)) - 0x1000) << 2U;
  const auto missing =
      static_cast<double>(static_cast<int64_t>((square - Uint128{root} * root) >> 32U));
  root += static_cast<uint64_t>(static_cast<int64_t>(missing / rough * 0.25 - 0.125));
  // (root + ½)² is root·(root + 1) + ¼.
  while (Uint128{root} * root + root < square) ++root;
  return {root, x.exponent() >> 1, 0};
}

Extended round(Extended x) noexcept {
  if (x.exponent() >= 63) return x;
  if (x.exponent() < -1) return signed_zero(x.negative());
  const uint64_t halves = x.digits() >> (62 - x.exponent());
  return Unrounded{(Uint128{halves} + 1) / 2, 127, x.negative()}.normalised().rounded();
}

Extended ldexp(Extended x, int power) noexcept {
  if (!is_ordinary(x)) return x;
  power = std::clamp(power, Extended::of_zero, Extended::of_special);
  return within_range({x.digits(), x.exponent() + power, x.negative()});
}

Extended frexp(Extended x, int* power) noexcept {
  *power = is_ordinary(x) ? x.exponent() + 1 : 0;
  return ldexp(x, -*power);
}

}  // namespace fusedloss
