// The functions that a user's formula may call, and those that their derivatives need.
//
// Unlike the primitives, each takes any argument. On vectors it gives its result, or NaN where it
// can't, which sends that element to the wide type. There NaN means outside the domain.
// tests/formulas/test_operations.py holds those that a user can call to 4 ULP.
#pragma once

#include "simd/math.hpp"
#include "simd/normal_tail.hpp"

namespace fusedloss::functions {

template <class V>
FL_INLINE auto is_nan(const V& x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

// These keep NaN in their first argument.
template <class V>
FL_INLINE V at_most(const V& x, double bound) {
  return select(x > bound, V(bound), x);
}

template <class V>
FL_INLINE V at_least(const V& x, double bound) {
  return select(x < bound, V(bound), x);
}

template <class V>
FL_INLINE V minimum(const V& a, const V& b) {
  return select((a < b) | is_nan(a), a, b);
}

template <class V>
FL_INLINE V maximum(const V& a, const V& b) {
  return select((a > b) | is_nan(a), a, b);
}

// What rounding took from `product`, which is a·b. The wide type has digits to spare.
template <class V>
FL_INLINE V product_error(const V& a, const V& b, const V& product) {
  if constexpr (is_wide<V>) {
    return 0.0;
  } else {
#if defined(__FMA__) || defined(__aarch64__)
    return fma(a, b, -product);
#else
    constexpr double splitter = is_single<V> ? 0x1p12 + 1 : 0x1p27 + 1;
    const V a_high = a * splitter - (a * splitter - a);
    const V b_high = b * splitter - (b * splitter - b);
    const V a_low = a - a_high;
    const V b_low = b - b_high;
    return a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low;
#endif
  }
}

// What rounding took from `sum`, which is a + b.
template <class V>
FL_INLINE V sum_error(const V& a, const V& b, const V& sum) {
  const V from_b = sum - a;
  return (a - (sum - from_b)) + (b - from_b);
}

// Beyond this, exp(−x) is lost beside 1.
template <class V>
constexpr double saturation = is_single<V> ? 20 : 45;

// NaN goes in, as an argument out of range would raise a flag, and so slow its whole tile.
template <class V>
FL_INLINE V exp(const V& x) {
  if constexpr (is_wide<V>) {
    return exp_in_range(x);
  } else {
    return exp_in_range(nan_where(abs(x) > exp_range<V>, x));
  }
}

template <class V>
FL_INLINE V expm1(const V& x) {
  if constexpr (is_wide<V>) {
    return expm1_in_range(x);
  } else {
    return expm1_in_range(nan_where(x > exp_range<V>, at_least(x, -saturation<V>)));
  }
}

template <class V>
FL_INLINE V log(const V& x) {
  return fusedloss::log(nan_where(x < 0.0, x));
}

// log x, given x − 1 too. The square of a tiny one would underflow, to no purpose.
template <class V>
FL_INLINE V log_near_one(const V& x, const V& x_minus_one) {
  const auto tiny = abs(x_minus_one) < (is_single<V> ? 0x1p-26 : 0x1p-66);
  return select(tiny, x_minus_one, Logarithm<V>(x, select(tiny, V(0.0), x_minus_one)).value());
}

template <class V>
FL_INLINE V log1p(const V& x) {
  return log_near_one(nan_where(x < -1.0, x + 1.0), x);
}

template <class V>
FL_INLINE V tanh(const V& x) {
  const V rise = expm1_in_range(at_most(abs(x), saturation<V> / 2) * 2.0);
  return times_sign(rise / (rise + 2.0), x);
}

template <class V>
FL_INLINE V expit(const V& x) {
  const V small = functions::exp(-abs(at_most(x, saturation<V>)));
  return select(x < 0.0, small, V(1.0)) / (small + 1.0);
}

template <class V>
FL_INLINE V logaddexp(const V& a, const V& b) {
  const V larger = maximum(a, b);
  V gap = select(a == b, V(0.0), abs(a - b));
  gap = select(abs(larger) > 1.0, at_most(gap, saturation<V>), gap);
  const V small = functions::exp(-gap);
  return larger + log_near_one(small + 1.0, small);
}

template <class V>
FL_INLINE V erf(const V& x) {
  const V size = at_most(abs(x), 6.0);
  return nan_where(is_nan(x), fusedloss::erf(x, exp_in_range(-size * size)));
}

// a^(b + b_low), where b_low is below b's last digit.
// The logarithm is kept in two parts, as the exponential magnifies its error.
template <class V>
FL_INLINE V power(const V& a, const V& b, [[maybe_unused]] const V& b_low) {
  if constexpr (is_wide<V>) {
    return pow(a.number, b.number);
  } else {
    constexpr double two_high = is_single<V> ? 0x1.62e4p-1 : 0x1.62e42feep-1;
    constexpr double two_low = is_single<V> ? 1.4286068203094172e-6 : 1.9082149292705877e-10;
    V mantissa;
    V exponent;
    split(nan_where(a < 0.0, a), mantissa, exponent);
    // log mantissa = 2 atanh s
    const V above = mantissa - 1.0;
    const V below = above + 2.0;
    const V inverse = 1.0 / below;
    const V s = above * inverse;
    const V back = s * below;
    const V s_low =
        fnma(s, above - (below - 2.0), above - back - product_error(s, below, back)) * inverse;
    const V z = s * s;
    const V tail = s * z * polynomial(z, coefficients::atanh_tail64);
    const V whole = exponent * two_high;
    const V first = whole + (s + s);
    const V rest =
        fma(exponent, V(two_low), fma(s_low + s_low, z + 1.0, s + s - (first - whole))) + tail;
    const V high = first + rest;
    const V product = high * b;
    const V low = fma(rest - (high - first), b, fma(high, b_low, product_error(high, b, product)));
    const V rough = functions::exp(product);
    const V result = nan_where(abs(tail * b) > 0.125, rough * (low + 1.0));
    return select((a == 0.0) & (abs(b) > 0.0), select(b > 0.0, V(0.0), V(infinity)), result);
  }
}

// The normal distribution's tail beyond z ≥ 0: Φ(−z) = exp(−z²/2)·mills.
template <class V>
struct NormalTail {
  V z, rest, divisor;

  FL_INLINE explicit NormalTail(const V& size) : z(size), divisor(size + 0.75) {
    using namespace coefficients;
    const V t = z / (z + 4.0);
    // The divisor's rounding moves into the dividend, by a factor that need not be accurate.
    const V lost = sum_error(z, V(0.75), divisor) * 0.45 / divisor;
    rest = fma(t, polynomial(t - 0.5, mills_rest32, mills_rest64), -lost);
  }

  [[nodiscard]] FL_INLINE V mills() const { return (rest + 0.375) / divisor; }

  // `bell` is exp(−square/2), where `square` is z² as rounded.
  [[nodiscard]] FL_INLINE V area(const V& square, const V& bell) const {
    const V lost = product_error(z, z, square) * 0.5;
    return (fnma(rest + 0.375, lost, rest) + 0.375) / divisor * bell;
  }
};

// Keeps the tail's arithmetic finite in the wide type, where float64's infinities arrive.
template <class V>
FL_INLINE V tail_size(const V& x) {
  if constexpr (is_wide<V>) {
    return minimum(abs(x), V(0x1p1000) * 0x1p1000);
  } else {
    return abs(x);
  }
}

template <class V>
FL_INLINE V ndtr(const V& x) {
  const NormalTail<V> tail(tail_size(at_most(x, 9.5)));
  const V square = tail.z * tail.z;
  const V area = tail.area(square, functions::exp(square * -0.5));
  return select(x < 0.0, area, 1.0 - area);
}

template <class V>
FL_INLINE V log_ndtr(const V& x) {
  const NormalTail<V> tail(tail_size(x));
  const auto left = x < 0.0;
  const V square = tail.z * tail.z;
  // On the left the exponential stays outside the logarithm.
  const V area = select(left, tail.mills(),
                        tail.area(square, functions::exp(select(left, V(0.0), square * -0.5))));
  // Where 1 − area is under √½ its rounding would count, but twice it, less 1, is exact.
  const V halvings = select((x >= 0.0) & (area > 0.2929), V(1.0), V(0.0));
  const V less_one = select(left, area - 1.0, fnma(area, halvings + 1.0, halvings));
  const V logarithm =
      fnma(halvings, V(log_two), log_near_one(select(left, area, less_one + 1.0), less_one));
  return select(left, fnma(x * 0.5, x, logarithm), logarithm);
}

// φ(x)/Φ(x), the derivative of log_ndtr.
template <class V>
FL_INLINE V hazard(const V& x) {
  constexpr double density_at_zero = 0.3989422804014327;
  const NormalTail<V> tail(tail_size(x));
  const auto left = x < 0.0;
  const V bell = functions::exp(select(left, V(0.0), x * x * -0.5));
  const V mills = tail.mills();
  return bell * density_at_zero / select(left, mills, fnma(mills, bell, V(1.0)));
}

// x + hazard(x), which would cancel on the left.
template <class V>
FL_INLINE V hazard_excess(const V& x, const V& hazard) {
  using namespace coefficients;
  const V z = tail_size(x);
  const V inverse = 1.0 / (z + 4.0);
  const V left = polynomial(fma(z, inverse, V(-0.5)), hazard_excess32, hazard_excess64) * inverse;
  return select(x < 0.0, left, z + hazard);
}

// The gamma functions take x > 0. The wide type reaches the rest by reflection.
template <class V>
FL_INLINE V gammaln_of_positive(const V& x) {
  const auto large = x >= stirling_from + 1;
  const auto small = x < 1.0;
  const SmallFactorial<V> factorial(select(small, x, x - 1.0));
  const Logarithm<V> of(select(large | small, x, factorial.product));
  const V logarithm = of.value();
  const V log_less_one = fma(of.exponent, V(log_two), V(-1.0)) + (of.near + of.tail);
  const V remainder = stirling_remainder(1.0 / at_most(at_least(x, stirling_from), 1e9));
  const V stirling = fma(x - 0.5, log_less_one, remainder + (log_two_pi - 1) / 2);
  return select(large, stirling, factorial.logarithm(select(small, -logarithm, logarithm)));
}

// Both derivatives step up by this much, to where their series converge.
constexpr int gamma_shift = 12;

template <class V>
FL_INLINE V digamma_of_positive(const V& x) {
  static constexpr double series[] = {1.0 / 12,  -691.0 / 32760, 1.0 / 132, -1.0 / 240,
                                      1.0 / 252, -1.0 / 120,     1.0 / 12};
  const V inverse = 1.0 / (x + gamma_shift);
  V sum = inverse * fma(inverse, polynomial(inverse * inverse, series), V(0.5));
  for (int k = gamma_shift - 1; k >= 0; --k) sum = sum + 1.0 / (x + k);
  return fusedloss::log(x + gamma_shift) - sum;
}

template <class V>
FL_INLINE V trigamma_of_positive(const V& x) {
  static constexpr double series[] = {7.0 / 6,  -691.0 / 2730, 5.0 / 66, -1.0 / 30,
                                      1.0 / 42, -1.0 / 30,     1.0 / 6};
  const V inverse = 1.0 / (x + gamma_shift);
  V sum =
      inverse * fma(inverse, fma(inverse, polynomial(inverse * inverse, series), V(0.5)), V(1.0));
  for (int k = gamma_shift - 1; k >= 0; --k) sum = sum + 1.0 / ((x + k) * (x + k));
  return sum;
}

// The angle πx, less a multiple of π.
template <class V>
struct Reflection {
  V pi = extended_pi, sine, cosine;

  explicit Reflection(const V& x) {
    const V turns = x - round(x.number);
    sine = sin((pi * turns).number);
    cosine = sin((pi * (0.5 - abs(turns))).number);
  }
};

template <class V>
FL_INLINE V gammaln(const V& x) {
  if constexpr (is_wide<V>) {
    if (abs(x) == infinity) return infinity;
    if (x <= 0.0) {
      const Reflection<V> at(x);
      return fusedloss::log(at.pi / abs(at.sine)) - gammaln_of_positive(1.0 - x);
    }
  }
  return nan_where((x <= 0.0) | is_nan(x), gammaln_of_positive(x));
}

template <class V>
FL_INLINE V digamma(const V& x) {
  if constexpr (is_wide<V>) {
    if (x <= 0.0) {
      const Reflection<V> at(x);
      return digamma_of_positive(1.0 - x) - at.pi * at.cosine / at.sine;
    }
  }
  return digamma_of_positive(nan_where(x <= 0.0, x));
}

template <class V>
FL_INLINE V trigamma(const V& x) {
  if constexpr (is_wide<V>) {
    if (x <= 0.0) {
      const Reflection<V> at(x);
      return at.pi * at.pi / (at.sine * at.sine) - trigamma_of_positive(1.0 - x);
    }
  }
  return trigamma_of_positive(nan_where(x <= 0.0, x));
}

}  // namespace fusedloss::functions
