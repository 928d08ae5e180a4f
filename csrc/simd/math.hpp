// The math primitives. On vectors each covers the ordinary range only. A result that is not finite
// sends that element to the wide type.
//
// A line "Error of …" bounds the error on every instruction set, in float32 / float64 / the wide
// type. The wide type shares float64's polynomials, so its ULP are float64's too. Each bound is the
// worst of millions of points, rounded up, and tests/core/test_primitives.py reads it from here.
#pragma once

#include <cmath>
#include <utility>

#include "simd/coefficients.hpp"
#include "simd/scalar.hpp"

namespace fusedloss {

constexpr double log_two = 0.6931471805599453;
constexpr double log_two_pi = 1.8378770664093456;

template <class V>
constexpr bool is_wide = std::is_same_v<V, Wide>;

// Exact, as are clamp and nan_where. The sign of either zero is 0.
template <class V>
FL_INLINE V sign(const V& x) {
  return select(x == 0.0, V(0.0), times_sign(V(1.0), x));
}

template <class V>
FL_INLINE V clamp(const V& x, const V& bound) {
  return min(max(x, -bound), bound);
}

template <class V>
FL_INLINE V nan_where(const typename V::Mask& where, const V& x) {
  return select(where, V(not_a_number), x);
}

template <class V, class Coefficient, size_t... I>
FL_INLINE V horner(const V& x, const Coefficient* terms, std::index_sequence<I...> /*rest*/) {
  V sum = terms[0];
  ((sum = fma(sum, x, V(terms[I + 1]))), ...);
  return sum;
}

template <class V, class Coefficient, size_t N>
FL_INLINE V polynomial(const V& x, const Coefficient (&terms)[N]) {
  if constexpr (is_wide<V> && std::is_same_v<Coefficient, double>) {
    return polynomial(x.number, terms, N);
  } else {
    return horner(x, terms, std::make_index_sequence<N - 1>{});
  }
}

template <class V, class Coefficient, size_t M, size_t N>
FL_INLINE V polynomial(const V& x, const Coefficient (&single)[M], const Coefficient (&other)[N]) {
  if constexpr (is_single<V>) {
    return polynomial(x, single);
  } else {
    return polynomial(x, other);
  }
}

// The largest |x| whose exponential, and its reciprocal, are normal numbers.
template <class V>
constexpr double exp_range = is_single<V> ? 87 : 708;

// exp x = power·(1 + rest)
template <class V>
struct Exponential {
  V power, rest;

  FL_INLINE explicit Exponential(const V& x) {
    // Adding this rounds to a whole number and leaves the biased exponent in the lowest bits.
    constexpr double shift = is_single<V> ? 0x1.8p23 + 127 : 0x1.8p52 + 1023;
    // The high part of log 2 is short enough for its product with n to be exact.
    constexpr double high = is_single<V> ? 0x1.62e4p-1 : 0x1.62e42feep-1;
    constexpr double low = is_single<V> ? 1.4286068203094172e-6 : 1.9082149292705877e-10;
    const V shifted = fma(x, V(1 / log_two), V(shift));
    const V n = shifted - shift;
    const V r = fnma(n, V(low), fnma(n, V(high), x));
    power = as_exponent(shifted);
    rest = fma(r * r, polynomial(r, coefficients::exp_tail32, coefficients::exp_tail64), r);
  }
};

// The caller keeps |x| within exp_range: outside it, vectors give anything.
// Error of exp_in_range: 1.2 / 1.4 / 0.01 ULP.
template <class V>
FL_INLINE V exp_in_range(const V& x) {
  if constexpr (is_wide<V>) {
    return exp(x.number);
  } else if constexpr (requires { scale_by_table(x, x, x); }) {
    // A table in a register leaves a sixteenth of the range, and half the polynomial. The sets
    // that have one also fuse, so log 2 may be split where it rounds.
    using namespace coefficients;
    constexpr double shift = is_single<V> ? 0x1.8p19 : 0x1.8p48;
    constexpr double high = is_single<V> ? 0x1.62e43p-1 : log_two;
    constexpr double low = is_single<V> ? -1.904654299957768e-9 : 2.3190468138462996e-17;
    const V shifted = fma(x, V(1 / log_two), V(shift));
    const V n = shifted - shift;
    const V r = fnma(n, V(low), fnma(n, V(high), x));
    const V rest = fma(polynomial(r, exp_step_tail32, exp_step_tail64), r, V(1.0)) * r;
    return scale_by_table(rest, shifted, n);
  } else {
    const Exponential<V> e(x);
    return fma(e.power, e.rest, e.power);
  }
}

// exp x − 1, on the same condition.
// Error of expm1_in_range: 2 / 2.2 / 0.01 ULP.
template <class V>
FL_INLINE V expm1_in_range(const V& x) {
  if constexpr (is_wide<V>) {
    return expm1(x.number);
  } else {
    const Exponential<V> e(x);
    return fma(e.power, e.rest, e.power - 1.0);
  }
}

// Vectors give NaN outside exp_range.
// Error of exp: 1.2 / 1.4 / 0.01 ULP.
template <class V>
FL_INLINE V exp(const V& x) {
  if constexpr (is_wide<V>) {
    return exp_in_range(x);
  } else {
    return nan_where(abs(x) > exp_range<V>, exp_in_range(x));
  }
}

// For a caller to whom an underflow to 0 is right. The table's scaling then needs no range check.
// Outside exp_range the result keeps its bound, perhaps as a subnormal or 0, or is not finite.
// Error of exp_or_zero: 1.2 / 1.4 / 0.01 ULP.
template <class V>
FL_INLINE V exp_or_zero(const V& x) {
  if constexpr (requires { scale_by_table(x, x, x); }) {
    return exp_in_range(x);
  } else {
    return exp(x);
  }
}

inline void split(const Wide& x, Wide& mantissa, Wide& exponent) {
  const Extended number = x.number;
  if (number.digits() == 0 || !isfinite(number)) {
    mantissa = 1.0;
    exponent = number.digits() == 0 ? -infinity : abs(number);
    return;
  }
  constexpr uint64_t digits_of_root_two = 0xb504f333f9de6484;
  const int halvings = number.digits() > digits_of_root_two ? 1 : 0;
  mantissa = Extended{number.digits(), -halvings, number.negative()};
  exponent = number.exponent() + halvings;
}

// log x = exponent·log 2 + near + tail, where 1 + near is the mantissa of a positive x. The
// exponent and the mantissa are exact.
template <class V>
struct Logarithm {
  V exponent, near, tail;

  FL_INLINE explicit Logarithm(const V& x) {
    split(x, near, exponent);
    near = near - 1.0;
    expand();
  }

  // For a caller that knows x − 1 better than it knows x.
  FL_INLINE Logarithm(const V& x, const V& x_minus_one) {
    split(x, near, exponent);
    near = select(exponent == 0.0, x_minus_one, near - 1.0);
    expand();
  }

  [[nodiscard]] FL_INLINE V value() const { return fma(exponent, V(log_two), near + tail); }

  // x − 1 − log x. Near 1 the logarithm's leading term is x − 1 itself, and drops out exactly.
  // Its range is that of log1p. It is worst just past x = √2, where the rounding of x counts.
  // Error of shortfall: 9.5 / 11 / 4 ULP.
  [[nodiscard]] FL_INLINE V shortfall(const V& x_minus_one) const {
    return fnma(exponent, V(log_two), x_minus_one - near) - tail;
  }

 private:
  FL_INLINE void expand() {
    if constexpr (is_single<V>) {
      tail = near * near * polynomial(near, coefficients::log_tail32);
    } else {
      // log(1 + f) = 2 atanh s, and 2s = f − s·f.
      const V s = near / (near + 2.0);
      const V z = s * s;
      tail = s * fma(z, polynomial(z, coefficients::atanh_tail64), -near);
    }
  }
};

// For a normal x up to half the largest number. Any other positive x keeps the bound or gives a
// result that is not finite. Vectors give NaN for 0 and infinity. A negative x gives anything.
// Error of log: 1.3 / 1.7 / 0.5 ULP.
template <class V>
FL_INLINE V log(const V& x) {
  return Logarithm<V>(x).value();
}

// For 1 + x in the range of log.
// Error of log1p: 2.6 / 3.1 / 0.5 ULP.
template <class V>
FL_INLINE V log1p(const V& x) {
  return Logarithm<V>(x + 1.0, x).value();
}

// erf x, for a caller that already has exp(−x²), whose own error adds to the bound. It takes any x,
// infinite too, but NaN gives anything.
// Error of erf: 2.8 / 2.1 / 0.4 ULP.
template <class V>
FL_INLINE V erf(const V& x, const V& bell) {
  using namespace coefficients;
  const V size = min(abs(x), V(6.0));
  const V core = size * polynomial(size * size, erf_core32, erf_core64);
  const V scaled = polynomial((size - 2.0) / (size + 2.0), erfc_scaled32, erfc_scaled64);
  return times_sign(select(size < 1.0, core, fnma(bell, scaled, V(1.0))), x);
}

constexpr int stirling_from = 8;

// log Γ(y + 1) − (y·log y − y + log(2πy)/2), from the reciprocal of a y ≥ stirling_from. With it a
// likelihood can cancel its large terms on paper. A smaller y gives anything.
// Error of stirling_remainder: 7 / 6 / 4.5 ULP.
template <class V>
FL_INLINE V stirling_remainder(const V& inverse) {
  using namespace coefficients;
  return inverse * polynomial(inverse * inverse, stirling_tail32, stirling_tail64);
}

// How large y must be for a StirlingFall. Float32 would lose its fifth digit on the way up to 8.
template <class V>
constexpr int stirling_fall_from = is_single<V> ? 4 : stirling_from;

// A polynomial at x, and the slope of its chord from there to another point.
template <class V>
struct Chord {
  V height, slope = 0.0;

  template <size_t N>
  FL_INLINE Chord(const V& x, const V& other, const double (&terms)[N]) : height(terms[0]) {
#pragma GCC unroll 8
    for (size_t i = 1; i < N; ++i) {
      slope = i == 1 ? height : fma(slope, other, height);
      height = fma(height, x, V(terms[i]));
    }
  }

  template <size_t M, size_t N>
  FL_INLINE static Chord of(const V& x, const V& other, const double (&single)[M],
                            const double (&longer)[N]) {
    if constexpr (is_single<V>) {
      return {x, other, single};
    } else {
      return {x, other, longer};
    }
  }
};

// Stirling's remainder S as a function of 1/y, between 0 ≤ b ≤ a ≤ 1/stirling_fall_from. `value`,
// `slope` and `bend` are S, S′ and S″ at b. A chord is (f(a) − f(b))/(a − b), worst at a = b.
// The polynomials are short, as S″ and the chords are small parts of the sums that they enter.
// Error of stirling_value: 3 / 6 / 4.5 ULP.
// Error of stirling_slope: 1.5 / 2 / 1.5 ULP.
// Error of stirling_bend: 20 / 480 / 480 ULP.
// Error of value_chord: 20 / 380 / 380 ULP.
// Error of slope_chord: 750 / 62000 / 62000 ULP.
// Error of bend_chord: 900 / 43000 / 43000 ULP.
template <class V>
struct StirlingFall {
  V value, slope, bend, value_chord, slope_chord, bend_chord;

  FL_INLINE StirlingFall(const V& a, const V& b) {
    using namespace coefficients;
    const auto tail = Chord<V>::of(b * b, a * a, stirling_near_tail32, stirling_tail64);
    const auto first = Chord<V>::of(b * b, a * a, stirling_slope32, stirling_slope64);
    const auto second = Chord<V>::of(b * b, a * a, stirling_bend32, stirling_bend64);
    value = b * tail.height;
    slope = first.height;
    bend = b * second.height;
    value_chord = fma(a * (a + b), tail.slope, tail.height);
    slope_chord = (a + b) * first.slope;
    bend_chord = fma(a * (a + b), second.slope, second.height);
  }
};

// 2(atanh s − s)/s³, for |s| ≤ 1/3. That is what log x has beyond 2s, for x = (1 + s)/(1 − s).
// Error of atanh_tail: 1.2 / 1.2 / 0.6 ULP.
template <class V>
FL_INLINE V atanh_tail(const V& s) {
  return polynomial(s * s, coefficients::atanh_far_tail32, coefficients::atanh_far_tail64);
}

// Γ(y + 1) = y(y − 1)…(f + 1)·Γ(f + 1), for 0 ≤ y < stirling_from with the fraction f. A larger y
// counts as stirling_from, so that its lanes stay finite. A negative y or NaN gives anything.
// Error of product: 4.2 / 4.2 / 0.01 ULP.
template <class V>
struct SmallFactorial {
  V product = 1.0, fraction;

  FL_INLINE explicit SmallFactorial(const V& y) : fraction(min(y, V(stirling_from))) {
    for (int i = 1; i < stirling_from; ++i) {
      product = product * max(fraction, V(1.0));
      fraction = select(fraction >= 1.0, fraction - 1.0, fraction);
    }
  }

  // Accurate relative to y near 0. The caller takes the product's logarithm, so that the lanes with
  // a large y can use it for something else. The bound is on log Γ(y + 1), given log(product).
  // Error of logarithm: 6 / 6 / 0.9 ULP.
  [[nodiscard]] FL_INLINE V logarithm(const V& log_of_product) const {
    using namespace coefficients;
    const V core = polynomial(fraction - 0.5, log_factorial_core32, log_factorial_core64);
    return fma(fraction * (fraction - 1.0), core, log_of_product);
  }
};

}  // namespace fusedloss
