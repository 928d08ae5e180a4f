// Likelihoods of a mean μ and a dispersion α: the negative binomial and the Gamma.
//
// Their log-gammas cancel, so both are written with the shape k = 1/α and two functions that don't:
//   D(x) = x − 1 − log x,   G(k) = log Γ(k) − k·log k + k = log(2π/k)/2 + Stirling's remainder.
// A k too small for Stirling's series is first lifted by n, through Γ(k + 1) = k·Γ(k).
#pragma once

#include "losses/counts.hpp"

namespace fusedloss {

// A function of the dispersion, and its two derivatives.
template <class V>
struct Curve {
  V value, slope, bend;
};

template <class V>
struct Lift {
  static constexpr int n = stirling_fall_from<V>;

  typename V::Mask needed;
  V k;        // At most n, so that the other lanes stay finite.
  V steps;    // n, or 0 where no lift is needed.
  V share;    // k/(k + steps)
  V inverse;  // 1/(k + steps)

  FL_INLINE explicit Lift(const V& dispersion)
      : needed(dispersion > 1.0 / n),
        k(1.0 / max(dispersion, V(1.0 / n))),
        steps(select(needed, V(n), V(0.0))),
        share(1.0 / fma(steps, dispersion, V(1.0))),
        inverse(dispersion * share) {}
};

// G(k), with derivatives by log α.
template <class V>
FL_INLINE Curve<V> gamma_normaliser(const V& dispersion) {
  constexpr int n = Lift<V>::n;
  const Lift<V> lift(dispersion);
  const V a = lift.inverse;
  const StirlingFall<V> stirling(a, a);

  // The product of k + j for 0 < j < n, and its first two derivatives, the second one halved.
  V product = lift.k + 1.0;
  V first = 1.0;
  V second = 0.0;
  V power = lift.k + double{n};
  for (int j = 2; j < n; ++j) {
    const V factor = lift.k + static_cast<double>(j);
    second = fma(second, factor, first);
    first = fma(first, factor, product);
    product = product * factor;
    power = power * (lift.k + double{n});
  }
  const V reciprocal = 1.0 / product;
  const V sum = lift.k * first * reciprocal;  // Of k/(k + j).
  const V squares = fnma(lift.k * lift.k * 2.0, second * reciprocal, sum * sum);
  const V growth = lift.k * log1p(lift.steps * dispersion);
  const V ratio = select(lift.needed, power * reciprocal, V(1.0));

  // (k + n)ⁿ/k(k + 1)…(k + n − 1) is ratio/share.
  const V logarithm = log(ratio * ratio * fma(lift.steps, dispersion, V(1.0)) * dispersion);
  const V value = fma(logarithm + log_two_pi, V(0.5), stirling.value) + (growth - lift.steps);
  const V lifted_slope = fma(a, stirling.slope, V(0.5));
  const V lifted_square = fma(a, fma(a, stirling.bend, stirling.slope), lifted_slope);
  // k(log k − ψ(k)) and k²ψ′(k) − k.
  const V slope = fma(lift.share, lifted_slope, select(lift.needed, sum + 1.0 - growth, V(0.0)));
  const V square = fma(lift.share * lift.share, lifted_square,
                       select(lift.needed, fnma(lift.steps, lift.share, squares + 1.0), V(0.0)));
  return {value, slope, select(lift.needed, square - slope, lifted_square - lifted_slope)};
}

// G(k) − G(k + y), with derivatives by α. Every term is in proportion to a small y, and none
// divides by a small α. `damping` is 1/(1 + αy).
template <class V>
FL_INLINE Curve<V> gamma_normaliser_fall(const V& y, const V& dispersion, const V& damping) {
  constexpr int n = Lift<V>::n;
  const Lift<V> lift(dispersion);

  // At the lifted shape it is log(1 + ay)/2 + S(a) − S(b), with derivatives by a.
  const V a = lift.inverse;
  const V ay = a * y;
  const V rho = 1.0 / (ay + 1.0);
  const V b = a * rho;
  const V reach = y * rho;
  const V gone = ay * rho;  // 1 − ρ
  const V gap = a * gone;   // a − b
  const StirlingFall<V> stirling(a, b);
  const V gone_twice = fma(gone, rho, gone);  // 1 − ρ²
  const V slope = fma(reach, V(0.5), fma(gone_twice, stirling.slope, gap * stirling.slope_chord));
  const V bend =
      fma(reach, fnma(reach, V(0.5), rho * rho * stirling.slope * 2.0),
          fma(fma(gone_twice, rho * rho, gone_twice), stirling.bend, gap * stirling.bend_chord));

  // The lift's sums over j < n are kept as fractions, in units of k + n + y. They all vanish with
  // `count`, which is how the other lanes leave them out.
  const V count = select(lift.needed, y, V(0.0));
  const V unit = select(lift.needed, b, V(1.0));
  const V part = count * unit;
  V product = 1.0;  // Of k + j.
  V surplus = 0.0;  // What the product of k + j + (n − j)·part has beyond that.
  V below = 1.0;
  V first = 0.0;
  V second = 0.0;
  for (int j = 0; j < n; ++j) {
    const V factor = lift.k + static_cast<double>(j);
    const V extra = part * static_cast<double>(n - j);
    surplus = fma(surplus, factor + extra, product * extra);
    product = product * factor;
    const V farther = fma(factor, unit, part);
    const V both = factor * farther;
    second = fma(second, both * both, fma(factor, unit, farther) * (below * below));
    first = fma(first, both, below);
    below = below * both;
  }
  const V rise = surplus / product;
  const V over = 1.0 / below;
  const V inverse_sum = dispersion * damping;  // 1/(k + y)
  const V stretch = part * dispersion * double{n};
  const V log_stretch = log1p(stretch);
  const V by_shape = fnma(part, first * over, log_stretch);
  const V twice_by_shape = fnma(stretch * a, fma(lift.k + double{n}, inverse_sum, V(1.0)),
                                part * (second * over) * over);

  const V logarithm = log1p(fma(rise * (rise + 2.0), ay + 1.0, ay));
  const V ends = fnma(count, log1p(inverse_sum * double{n}), lift.k * log_stretch);
  const V square = lift.k * lift.k;
  const V pace = lift.share * lift.share;  // da/dα
  return {fma(logarithm, V(0.5), fma(gap, stirling.value_chord, ends)),
          fnma(square, by_shape, pace * slope),
          fma(square * lift.k, fma(lift.k, twice_by_shape, by_shape * 2.0),
              pace * fnma(lift.steps * lift.share * 2.0, slope, pace * bend))};
}

// Two logarithms, brought inside the wide type's range in a way that float64 can't see but for
// terms that go on in a straight line. Their sum is kept wherever it still matters.
struct Saturated {
  static constexpr double near = 1500;
  static constexpr double far = 4000;

  Point<Wide> at;
  // How far log α and log μ were moved. The third is times the shape.
  Wide dispersion_above, dispersion_below, mean_above, mean_below;

  explicit Saturated(const Point<Wide>& given) : at(given) {
    Wide p = given.p;
    Wide t = given.spread();
    const Wide sum = p + t;
    dispersion_above = max(t - near, Wide(0.0));
    mean_above = t > near ? Wide(0.0) : max(p - far, Wide(0.0)) * exp(-clamp(t, Wide(far)));
    if (t > near) {
      p = sum - near;
      t = near;
    } else if ((p > near) & (t < -near)) {
      p = max(sum, Wide(0.0)) + near;
      t = min(sum, Wide(0.0)) - near;
    }
    dispersion_below = max(-t - far, Wide(0.0));
    mean_below = max(-p - far, Wide(0.0));
    at.p = clamp(p, Wide(far));
    at.further[0] = clamp(t, Wide(far));
  }

  // Far above its target, a mean adds k·log μ to either loss.
  [[nodiscard]] Terms<Wide> extended(Terms<Wide> terms) const {
    terms.value = terms.value + mean_above;
    terms.further[0] = {terms.further[0].grad - mean_above, terms.further[0].hess + mean_above};
    return terms;
  }
};

template <bool LogLink>
struct DispersionTraits : Traits {
  static constexpr size_t predicted = 2;
  static constexpr bool is_broad = true;

  // NaN where the rounding of exp p would cost the digits. `pull` is the gradient by log μ, and
  // `information` is its variance.
  template <class V>
  FL_INLINE static V trusted(const V& value, const V& pull, const V& information) {
    if constexpr (LogLink && !is_wide<V>) {
      constexpr double most = is_single<V> ? 8 : 512;
      constexpr double rounding = is_single<V> ? 0x1p-22 : 0x1p-51;  // It may hide the pull itself.
      const V doubt = fma(information, V(rounding), abs(pull)) * information;
      return nan_where(doubt * (1 / most) > fma(pull, pull, information), value);
    } else {
      return value;
    }
  }

  // An infinite mean has no limit against an infinite target, nor against a log α of −inf.
  static bool has_no_limit(const Point<Wide>& at) {
    return static_cast<bool>((at.p == infinity) &
                             ((at.y == infinity) | (at.spread() == -infinity)));
  }
};

// With q = (μ − y)/(1 + αμ) and v = 1 − αq, the loss is a sum of three terms that are never
// negative: Poisson's at the mean y + q, k·D(v), and G(k) − G(k + y). The last two vanish with α.
template <bool LogLink>
struct NegativeBinomial : DispersionTraits<LogLink> {
  static constexpr int cost = 30;
  using Counts = Poisson<false, true>;

  template <class V>
  FL_INLINE static auto bad_target(const Point<V>& at) {
    return Counts::bad_target(at);
  }

  template <class V>
    requires(!LogLink)
  FL_INLINE static auto bad_prediction(const Point<V>& at) {
    return Counts::bad_prediction(at);
  }

  template <class V>
    requires(!LogLink)
  FL_INLINE static auto bad_spread(const Point<V>& at) {
    return at.spread() < 0.0;
  }

  [[nodiscard]] Limit limit(const Point<Wide>& at) const {
    if (this->has_no_limit(at)) return {{not_a_number}};
    if (is_infinite(at.y)) {
      if (LogLink && is_infinite(at.spread())) {
        return with_spread<Wide>(infinity, -infinity, exp(at.p), 0.0, 0.0);
      }
      const double bend = LogLink && is_infinite(at.p) ? 0 : infinity;
      return with_spread<Wide>(infinity, -infinity, bend, -infinity, bend);
    }
    if constexpr (LogLink) {
      const Saturated near(at);
      Terms<Wide> terms = near.extended((*this)(near.at));
      if (at.y > 0.0) terms.value = terms.value + fma(at.y, near.mean_below, near.dispersion_above);
      return terms;
    }
    if (is_infinite(at.p)) {
      return with_spread<Wide>(infinity, at.spread() == 0.0 ? 1.0 : 0.0, 0.0, -infinity, infinity);
    }
    if (!is_infinite(at.spread())) return {};
    if (at.p == 0.0) return {{0.0, 1.0, -infinity}};
    return {{at.y > 0.0 ? infinity : 0.0}};
  }

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    const V mean = LogLink ? exp(at.p) : at.p;
    const V dispersion = LogLink ? exp(at.spread()) : at.spread();
    const V inflation = fma(dispersion, mean, V(1.0));
    const V at_target = fma(dispersion, at.y, V(1.0));
    const V sigma = 1.0 / inflation;
    const V rho = 1.0 / at_target;
    const V q = (mean - at.y) * sigma;
    const V v = at_target * sigma;
    const V e = -(dispersion * q);

    // k·D(v) has the slope −q²φ by α, for φ = D(v)/e², and the bend q²·k(2φ − ρ). Near v = 1 a
    // series in s = e/(2 + e) divides by e and by α on paper.
    const auto close = (v > 0.5) & (v < 2.0);
    const V w = 1.0 / select(close, e + 2.0, e);
    const V tail = atanh_tail(e * w) * w * w;
    const V phi = select(close, fnma(e, tail, V(1.0)), (e - log(v)) * w) * w;
    const V chi = fnma(tail, V(2.0), inflation * rho) * w;
    const V bend = select(close, fnma(q, chi, mean * rho), fnma(phi, V(2.0), rho) * w * q);

    const auto none = at.y == 0.0;
    const V shrunk = mean * v;
    const V poisson = Counts::whole(at.y, shrunk, log(select(none, V(1.0), shrunk)), q);
    const Curve<V> fall = gamma_normaliser_fall(at.y, dispersion, rho);
    const V value = fnma(e, q * phi, poisson + fall.value);
    const V by_dispersion = fnma(q, q * phi, fall.slope);
    const V twice_by_dispersion = fma(q, q * bend, fall.bend);
    if constexpr (LogLink) {
      const V by_log = dispersion * by_dispersion;
      return with_spread<V>(this->trusted(value, q, mean * sigma), q, shrunk * sigma, by_log,
                            fma(dispersion * twice_by_dispersion, dispersion, by_log));
    } else {
      // Where y is 0 the mean drops out of these quotients, and 1 is a safe one.
      const V safe = select(none, V(1.0), mean);
      const V inverse = 1.0 / safe;
      const V curvature = fma(dispersion, at.y + (at.y - safe), at.y * inverse);
      return with_spread<V>(value, (safe - at.y) * inverse * sigma,
                            curvature * sigma * (inverse * sigma), by_dispersion,
                            twice_by_dispersion);
    }
  }
};

// k·D(y/μ) + G(k) + log y
template <bool LogLink>
struct Gamma : DispersionTraits<LogLink> {
  static constexpr int cost = 14;

  template <class V>
  FL_INLINE static auto bad_target(const Point<V>& at) {
    return at.y <= 0.0;
  }

  template <class V>
    requires(!LogLink)
  FL_INLINE static auto bad_prediction(const Point<V>& at) {
    return at.p <= 0.0;
  }

  template <class V>
    requires(!LogLink)
  FL_INLINE static auto bad_spread(const Point<V>& at) {
    return at.spread() <= 0.0;
  }

  [[nodiscard]] Limit limit(const Point<Wide>& at) const {
    if (this->has_no_limit(at)) return {{not_a_number}};
    if (is_infinite(at.y)) {
      return with_spread<Wide>(infinity, -infinity, infinity, -infinity, infinity);
    }
    if constexpr (LogLink) {
      const Saturated near(at);
      Terms<Wide> terms = near.extended((*this)(near.at));
      terms.value = terms.value + near.dispersion_above;
      // Only a perfect fit gains from a vanishing dispersion.
      if (terms.grad == 0.0) terms.value = fnma(near.dispersion_below, Wide(0.5), terms.value);
      return terms;
    }
    if (is_infinite(at.p)) return with_spread<Wide>(infinity, 0.0, 0.0, -infinity, infinity);
    if (is_infinite(at.spread())) return {{infinity}};
    return {};
  }

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    const V mean = LogLink ? exp(at.p) : at.p;
    const V dispersion = LogLink ? exp(at.spread()) : at.spread();
    const V k = 1.0 / dispersion;
    const V inverse = 1.0 / mean;
    const V ratio = at.y * inverse;
    const V excess = (at.y - mean) * inverse;
    const V misfit = k * Logarithm<V>(ratio, excess).shortfall(excess);
    const V pull = -(k * excess);
    const Curve<V> normaliser = gamma_normaliser(dispersion);
    const V value = misfit + (normaliser.value + log(at.y));
    const V by_log = normaliser.slope - misfit;
    const V twice_by_log = normaliser.bend + misfit;
    if constexpr (LogLink) {
      return with_spread<V>(this->trusted(value, pull, k), pull, k * ratio, by_log, twice_by_log);
    } else {
      return with_spread<V>(value, pull * inverse, k * inverse * ((ratio + excess) * inverse),
                            by_log * k, (twice_by_log - by_log) * k * k);
    }
  }
};

}  // namespace fusedloss
