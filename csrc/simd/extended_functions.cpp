// Extended's exponential, logarithm, power and sine. Each keeps about 85 digits in fixed point, and
// rounds once. The power needs them, as its exponential magnifies the logarithm's error.
#include <array>
#include <numbers>

#include "simd/unrounded.hpp"

namespace fusedloss {
namespace {

// A Fraction counts in units of 2⁻¹²⁸, a Factor in 2⁻¹²⁷, and a Fixed, which holds the logarithm of
// any number, in 2⁻¹¹².
using Fraction = Uint128;
using Factor = Uint128;
using Fixed = Int128;
constexpr int fixed_point = 112;
constexpr Factor one = Factor{1} << 127U;
constexpr Fraction log_of_two = Fraction{0xb17217f7d1cf79ab} << 64U | 0xc9e3b39803f2f6af;
constexpr auto fixed_log_of_two = static_cast<Fixed>(log_of_two >> (128 - fixed_point));

// In the units of b.
constexpr Uint128 times(Fraction a, Uint128 b) {
  return Uint128{high_half(a)} * high_half(b) + high_half(Uint128{high_half(a)} * low_half(b)) +
         high_half(Uint128{low_half(a)} * high_half(b));
}

Unrounded times(const Unrounded& a, const Unrounded& b) {
  return Unrounded{times(a.digits, b.digits), a.exponent + b.exponent + 1, a.negative ^ b.negative}
      .normalised();
}

// The size of x in units of 2^−point, which must hold it.
Uint128 in_units(const Unrounded& x, int point) {
  const auto shift = static_cast<unsigned>(127 - point - x.exponent);
  return shift < 128 ? x.digits >> shift : 0;
}

Fixed to_fixed(const Unrounded& x) {
  const auto size = static_cast<Fixed>(in_units(x, fixed_point));
  return x.negative != 0 ? -size : size;
}

Unrounded from_fixed(Fixed x) {
  return Unrounded{static_cast<Uint128>(x < 0 ? -x : x), 127 - fixed_point, x < 0 ? 1U : 0U}
      .normalised();
}

// A power series that starts with 1, and whose terms fall.
template <size_t Length>
struct Series {
  std::array<Factor, Length> terms{one};

  // `next` makes the kth coefficient from the one before.
  consteval explicit Series(Factor (*next)(Factor before, size_t k)) {
    for (size_t k = 1; k < Length; ++k) terms[k] = next(terms[k - 1], k);
  }

  [[nodiscard]] constexpr Factor at(Fraction size, bool negative) const {
    Factor sum = terms.back();
    for (size_t k = Length - 1; k-- > 0;) {
      sum = negative ? terms[k] - times(size, sum) : terms[k] + times(size, sum);
    }
    return sum;
  }
};

// Of (eˣ − 1)/x, of −log(1 − x)/x, and of sin(2x)/2x in −x².
constexpr Factor exp_term(Factor before, size_t k) { return before / (k + 1); }
constexpr Factor log_term(Factor /*before*/, size_t k) { return one / (k + 1); }
constexpr Factor sine_term(Factor before, size_t k) { return before / k / (2 * k + 1) * 2; }

constexpr int steps = 64;  // Of each table, from one power of 2 to the next.

constexpr auto powers_of_two = [] {
  constexpr Series<28> series(exp_term);
  std::array<Factor, steps> powers{};
  for (size_t j = 0; j < steps; ++j) {
    const Fraction x = log_of_two / steps * j;
    powers[j] = one + times(x, series.at(x, false));
  }
  return powers;
}();

// `reciprocal`, in units of 2⁻¹⁶, is short so that its products are exact.
struct Knot {
  uint64_t reciprocal;
  Fixed logarithm;
};

// Of 1 + j/steps. The last is 2, whose logarithm must cancel an exponent of −1 exactly.
constexpr auto knots = [] {
  constexpr Series<104> series(log_term);
  std::array<Knot, steps + 1> all{};
  for (size_t j = 0; j < steps; ++j) {
    const uint64_t reciprocal = uint64_t{0x10000} * steps / (steps + j);
    const Fraction x = Fraction{0x10000 - reciprocal} << 112U;
    all[j] = {reciprocal, static_cast<Fixed>(times(x, series.at(x, false)) >> (127 - fixed_point))};
  }
  all[steps] = {0x8000, fixed_log_of_two};
  return all;
}();

// For |x| < 2⁻⁷.
Unrounded small_expm1(const Unrounded& x) {
  static constexpr Series<9> series(exp_term);
  return times(x, {series.at(in_units(x, 128), x.negative != 0), 0, 0});
}

Unrounded exponential(const Unrounded& x) {
  if (x.exponent >= 14) return {one, x.negative != 0 ? Extended::of_zero : Extended::of_special, 0};
  const Fixed fixed = to_fixed(x);
  const auto rough = static_cast<double>(static_cast<int64_t>(fixed >> (fixed_point - 32)));
  constexpr int offset = 1 << 21;  // Makes the conversion round down.
  const int n =
      static_cast<int>(rough * (0x1p-32 * steps / std::numbers::ln2) + (offset + 0.5)) - offset;
  const Unrounded rest = small_expm1(from_fixed(fixed - fixed_log_of_two / steps * n));
  const Factor power = powers_of_two[n & (steps - 1)];
  const Factor change = times(in_units(rest, 128), power);
  return Unrounded{rest.negative != 0 ? power - change : power + change, n >> 6, 0}.normalised();
}

// Of the size of a finite x other than 0.
Unrounded logarithm(Extended x) {
  static constexpr Series<12> series(log_term);
  const Knot& knot = knots[((x.digits() >> 56U) + 1) / 2 - steps];
  const Fixed scaled = Fixed{x.digits()} * knot.reciprocal << (fixed_point - 63 - 16);
  const Unrounded near = from_fixed(scaled - (Fixed{1} << fixed_point));
  const Unrounded tail = times(near, {series.at(in_units(near, 128), near.negative == 0), 0, 0});
  const Fixed whole = fixed_log_of_two * x.exponent() + knot.logarithm;
  return whole == 0 ? tail : from_fixed(whole + to_fixed(tail));
}

}  // namespace

Extended exp(Extended x) noexcept { return isnan(x) ? x : exponential(Unrounded::of(x)).rounded(); }

Extended expm1(Extended x) noexcept {
  if (isnan(x) || x.digits() == 0) return x;
  if (x.exponent() < -7) return small_expm1(Unrounded::of(x)).rounded();
  const Unrounded power = exponential(Unrounded::of(x));
  if (power.exponent < 0) return from_fixed(to_fixed(power) - (Fixed{1} << fixed_point)).rounded();
  const Uint128 unit = power.exponent < 128 ? one >> power.exponent : 0;
  return Unrounded{power.digits - unit, power.exponent, 0}.normalised().rounded();
}

Extended log(Extended x) noexcept {
  if (x.digits() == 0) return signed_infinity(1);
  if (x.negative() != 0) return extended_nan;
  if (!isfinite(x)) return x;
  return x == 1 ? signed_zero(0) : logarithm(x).rounded();
}

Extended pow(Extended base, Extended power) noexcept {
  if (power.digits() == 0 || base == 1) return 1;
  if (isnan(base) || isnan(power)) return extended_nan;
  const bool whole = round(power) == power;
  const Extended half = ldexp(power, -1);
  const uint32_t negative = whole && round(half) != half ? base.negative() : 0;
  if (base == -1 && whole) return negative != 0 ? -1 : 1;
  if (base.digits() == 0 || isinf(base) || isinf(power)) {
    return (abs(base) > 1) == (power > 0) ? signed_infinity(negative) : signed_zero(negative);
  }
  if (base.negative() != 0 && !whole) return extended_nan;
  const Extended size = exponential(times(logarithm(base), Unrounded::of(power))).rounded();
  return negative != 0 ? -size : size;
}

Extended sin(Extended x) noexcept {
  static constexpr Series<15> series(sine_term);
  if (x.exponent() > 0) return extended_nan;
  const Fraction half = in_units(Unrounded::of(x), 127);
  return times(Unrounded::of(x), {series.at(times(half, half), true), 0, 0}).rounded();
}

}  // namespace fusedloss
