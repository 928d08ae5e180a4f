// The Poisson likelihood and the Tweedie deviance.
#pragma once

#include <algorithm>

#include "losses/loss.hpp"

namespace fusedloss {

template <bool LogLink, bool Full>
struct Poisson : Traits {
  static constexpr int cost = Full ? 10 : 3;

  template <class V>
  FL_INLINE static auto bad_target(const Point<V>& at) {
    return at.y < 0.0;
  }

  template <class V>
    requires(!LogLink)
  FL_INLINE static auto bad_prediction(const Point<V>& at) {
    return (at.p < 0.0) | ((at.p == 0.0) & (at.y > 0.0));
  }

  static Limit limit(const Point<Wide>& at) {
    Terms<Wide> terms = Poisson<LogLink, false>{}(at);
    if (is_infinite(at.y) && is_infinite(at.p)) return terms;
    if (!is_infinite(at.y) && !is_infinite(at.p)) {
      if (!Full || !LogLink) return {};
      // Short of the wide type's own range, the loss is infinite to float64, or a straight line.
      const Wide near = clamp(at.p, Wide(5000.0));
      terms.value = whole(at.y, exp(near), near) + at.y * max(near - at.p, Wide(0.0));
    } else if (is_infinite(at.p)) {
      terms.value = select((at.p < 0.0) & (at.y == 0.0), 0.0, Wide(infinity));
      if (!LogLink) terms.grad = 1.0;
    } else if (Full) {
      terms.value = infinity;
    } else if (at.p == (LogLink ? 0.0 : 1.0)) {
      terms.value = 1.0;
    } else if (LogLink) {
      terms.value = -(at.y * at.p);
    }
    return terms;
  }

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    if constexpr (LogLink) {
      const V mean = exp_or_zero(at.p);
      return {Full ? whole(at.y, mean, at.p) : fnma(at.y, at.p, mean), mean - at.y, mean};
    } else {
      // Where y is 0 any mean gives the same y·log μ and derivatives, and 1 is a safe one.
      const V mean = select(at.y == 0.0, V(1.0), at.p);
      const V log_mean = log(mean);
      return {Full ? whole(at.y, at.p, log_mean) : fnma(at.y, log_mean, at.p), (mean - at.y) / mean,
              at.y / mean / mean};
    }
  }

  // μ − y·log μ + log y!. For a large y those terms cancel, and three positive ones replace them:
  // y(x − 1 − log x) for x = μ/y, log(2πy)/2, and Stirling's remainder.
  template <class V>
  FL_INLINE static V whole(const V& y, const V& mean, const V& log_mean) {
    return whole(y, mean, log_mean, mean - y);
  }

  // For a caller that knows μ − y better than it knows μ.
  template <class V>
  FL_INLINE static V whole(const V& y, const V& mean, const V& log_mean, const V& excess) {
    const auto small = y < stirling_from;
    const SmallFactorial<V> factorial(y);
    const V inverse = 1.0 / max(y, V(stirling_from));
    const V x = select(small, factorial.product, mean * inverse);
    const Logarithm<V> log_x(x, select(small, x - 1.0, excess * inverse));
    const V misfit = log_x.shortfall(select(log_x.exponent == 0.0, log_x.near, x - 1.0));
    const V rest = fma(log_mean - log_x.value() + log_two_pi, V(0.5), stirling_remainder(inverse));
    const V value = select(small, fnma(y, log_mean, mean) + factorial.logarithm(log_x.value()),
                           fma(y, misfit, rest));
    if constexpr (LogLink && !is_wide<V>) {
      // The rounding of exp p reaches the value multiplied by μ − y.
      constexpr double trusted = is_single<V> ? 16 : 4096;
      return nan_where(abs(excess) * (1 / trusted) > value, value);
    } else {
      return value;
    }
  }
};

// With a = 1 − power, b = 2 − power, x = y/μ and L = log x, the deviance is 2μᵇ·F, where
//   F = (x·E(a) − (x − 1))/b = (E(b) − (x − 1))/a,   E(k) = expm1(kL)/k.
// The first form passes smoothly through power 1 and the second through power 2. Both cancel for a
// small L, where the series F = Σ (1 + b + … + bᵏ⁻²)·Lᵏ/k! takes over.
template <bool LogLink>
struct Tweedie : Traits {
  static constexpr size_t parameters = 2;
  static constexpr int cost = 12;
  static constexpr bool is_serial = true;
  // Rounding exp p to float32 would cost the digits of a good fit.
  static constexpr bool needs_double = LogLink;

  Constant power, a, b, inverse_a, inverse_b;
  Constant rate, inverse_rate, inverse_other, reach;
  static constexpr size_t series_length = 8;
  Constant series[series_length];
  Constant lowest_target;  // The largest one outside the domain.
  bool near_poisson, whole_powers;
  bool takes_zero;  // Whether y = μ = 0 is a perfect fit. The second parameter may forbid it.

  explicit Tweedie(Parameters given)
      : power(given[0]), a(1 - power.wide), b(2 - power.wide), near_poisson(given[0] < 1.5) {
    const auto reciprocal = [](const Constant& k) {
      return Constant(k.wide != 0 ? 1 / k.wide : 0);
    };
    inverse_a = reciprocal(a);
    inverse_b = reciprocal(b);
    rate = near_poisson ? a : b;
    inverse_rate = reciprocal(rate);
    whole_powers = rate.wide == 0;
    takes_zero = !LogLink && given[0] < 2 && given[1] != 0;
    inverse_other = near_poisson ? inverse_b : inverse_a;
    reach = Constant(std::max({Extended(1), abs(a.wide), abs(b.wide)}));
    lowest_target = Constant(given[0] <= 0 ? not_a_number : 0);
    Extended sum = 1;
    Extended factorial = 2;
    for (size_t i = 0; i < series_length; ++i) {
      series[series_length - 1 - i] = Constant(sum / factorial);
      sum = sum * b.wide + 1;
      factorial = factorial * (i + 3);
    }
  }

  template <class V>
  [[nodiscard]] FL_INLINE auto bad_target(const Point<V>& at) const {
    return (at.y < lowest_target) | ((at.y == 0.0) & (V(b) <= 0.0));
  }

  template <class V>
    requires(!LogLink)
  [[nodiscard]] FL_INLINE auto bad_prediction(const Point<V>& at) const {
    // Vectors leave a perfect zero to `limit`.
    if constexpr (V::size == 1) {
      if (takes_zero) return (at.p < 0.0) | ((at.p == 0.0) & (abs(at.y) > 0.0));
    }
    return at.p <= 0.0;
  }

  [[nodiscard]] Limit limit(const Point<Wide>& at) const {
    // Above power 1 a perfect zero is a cusp, which like any kink has no slope.
    if (takes_zero && at.p == 0.0) return {{0.0, power.as_double == 1 ? 2.0 : 0.0}};
    // So far from a good fit nothing cancels, and the deviance's three terms can stand apart.
    constexpr double far = 1000;
    const Extended y = at.y.number;
    const Extended log_mean = LogLink ? at.p.number : log(at.p.number);
    if (abs(log_mean - (y > 0 ? log(y) : 0)) * reach.wide < far && isfinite(y)) {
      return {};
    }
    if (isinf(y) && isinf(log_mean)) return {{not_a_number}};
    const auto term = [&](Extended factor, Extended exponent) {
      return factor == 0 || exponent == 0 ? factor : factor * exp(exponent * log_mean);
    };
    const auto integral = [&](Extended factor, Extended k) {  // Of factor·tᵏ⁻¹, from y to μ.
      if (factor == 0) return factor;
      if (k == 0) return factor * (log_mean - log(y));
      return (term(factor, k) - factor * pow(power.wide == 0 ? y : std::max(y, Extended(0)), k)) /
             k;
    };
    // Of two infinite terms, the one with the higher power wins where μ is large.
    const auto difference = [&](Extended high, Extended low) {
      if (!isinf(high) || !isinf(low)) return 2 * (high - low);
      return log_mean > 0 && isfinite(y) ? high : -low;
    };
    const Extended value = 2 * (integral(1, b.wide) - integral(y, a.wide));
    const Extended k = LogLink ? b.wide : a.wide;
    return {{isnan(value) ? infinity : value, difference(term(1, k), term(y, k - 1)),
             difference(term(k, LogLink ? k : k - 1), term(y * (k - 1), LogLink ? k - 1 : k - 2))}};
  }

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    const V mean = LogLink ? exp(at.p) : at.p;
    const V inverse = 1.0 / mean;
    const V ratio = at.y * inverse;
    const V excess = (at.y - mean) * inverse;
    const auto positive = at.y > 0.0;
    const V gap = Logarithm<V>(select(positive, ratio, V(2.0)), excess).value();

    // Poisson and Gamma, the usual choices, need no powers.
    const V growth = whole_powers ? gap : expm1_in_range(gap * rate) * inverse_rate;
    const V closed = fma(near_poisson ? ratio : V(1.0), growth, -excess) * inverse_other;
    const V near = gap * gap * polynomial(gap, series);
    constexpr double small = is_single<V> ? 0.5 : 0.0625;
    const V shape = select(positive, select(abs(gap) * reach < small, near, closed),
                           fnma(ratio, V(inverse_a), V(inverse_b)));

    V exponent = 0.0;
    V size = near_poisson ? mean + mean : V(2.0);
    if (!whole_powers) {
      exponent = (LogLink ? at.p : log(at.p)) * b;
      // Far past float64, and short of the wide type's own overflow.
      if constexpr (is_wide<V>) exponent = clamp(exponent, V(8000.0));
      size = exp_in_range(exponent) * 2.0;
    }
    V value = size * shape;
    // Only at power 0 does a negative target keep its own term, y².
    if (LogLink && power.as_double == 0) value = fma(min(at.y, V(0.0)), at.y, value);
    if constexpr (!is_wide<V>) {
      // An exponential magnifies the rounding of its argument, which costs float32 its fifth digit.
      constexpr double trusted = is_single<V> ? 16 : 700;
      value = nan_where((abs(exponent) > trusted) | (abs(gap) * reach > trusted), value);
    }
    if constexpr (LogLink) {
      return {value, -(size * excess), size * fnma(V(a), ratio, V(b))};
    } else {
      const V slope = size * inverse;
      return {value, -(slope * excess), slope * inverse * fma(V(power), ratio, V(a))};
    }
  }
};

}  // namespace fusedloss
