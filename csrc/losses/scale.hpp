// Losses of a predicted location and scale.
#pragma once

#include "losses/loss.hpp"

namespace fusedloss {

// The second predicted argument as a scale, whichever link it came through.
template <bool LogLink, class V>
struct Scale {
  // In the wide type: far enough to saturate any float64 result, and near enough never to overflow.
  static constexpr double saturating_log = 2500;

  V given, inverse, logarithm;

  FL_INLINE explicit Scale(const V& spread) : given(spread) {
    if constexpr (!LogLink) {
      inverse = 1.0 / spread;
      logarithm = log(spread);
    } else if constexpr (is_wide<V>) {
      inverse = exp(-clamp(spread, V(saturating_log)));
      // Finite, so that it loses to a misfit's term as it would in the limit.
      logarithm = max(spread, V(-8.0) * std::numeric_limits<double>::max());
    } else {
      inverse = exp(-spread);
      logarithm = spread;
    }
  }

  // 1 − a·b/scale. Where the scale is given as it is, subtracting first avoids cancellation.
  [[nodiscard]] FL_INLINE V one_minus(const V& a, const V& b) const {
    if constexpr (is_wide<V>) {
      if (is_infinite(given)) return fnma(a * inverse, b, V(1.0));
    }
    return LogLink ? fnma(a * inverse, b, V(1.0)) : fnma(a, b, given) * inverse;
  }

  // Turns derivatives by the log of the scale into derivatives by the argument as given. It takes
  // the terms apart, since GCC would copy a whole Terms through memory.
  [[nodiscard]] FL_INLINE Terms<V> linked(const V& value, const V& grad, const V& hess,
                                          const V& by_log, const V& twice_by_log) const {
    if constexpr (LogLink) {
      return with_spread(value, grad, hess, by_log, twice_by_log);
    } else {
      return with_spread(value, grad, hess, by_log * inverse,
                         (twice_by_log - by_log) * inverse * inverse);
    }
  }
};

template <bool LogLink>
struct ScaleTraits : Traits {
  static constexpr size_t predicted = 2;
  static constexpr int cost = 4;

  template <class V>
    requires(!LogLink)
  FL_INLINE static auto bad_spread(const Point<V>& at) {
    return at.spread() <= 0.0;
  }
};

template <bool LogLink>
struct Gaussian : ScaleTraits<LogLink> {
  static constexpr size_t parameters = 1;
  // log(2π)/2, which PyTorch leaves out. Subtracting it afterwards would cancel.
  Constant offset;
  explicit Gaussian(Parameters given) : offset(given[0]) {}

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    const Scale<LogLink, V> variance(at.spread());
    const V grad = at.r() * variance.inverse;
    const V misfit = grad * at.r() * 0.5;
    return variance.linked(misfit + fma(variance.logarithm, V(0.5), V(offset)), grad,
                           variance.inverse, variance.one_minus(at.r(), at.r()) * 0.5, misfit);
  }
};

template <bool LogLink>
struct Laplace : ScaleTraits<LogLink> {
  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    const Scale<LogLink, V> scale(at.spread());
    const V misfit = abs(at.r()) * scale.inverse;
    return scale.linked(misfit + (scale.logarithm + log_two), sign(at.r()) * scale.inverse, 0.0,
                        scale.one_minus(abs(at.r()), 1.0), misfit);
  }
};

template <bool LogLink>
struct StudentT : ScaleTraits<LogLink> {
  static constexpr size_t parameters = 1;
  static constexpr int cost = 8;
  Constant df, inverse_df, df_plus_one, ratio, offset;

  explicit StudentT(Parameters given)
      : df(given[0]),
        inverse_df(1 / df.wide),
        df_plus_one(df.wide + 1),
        ratio(df_plus_one.wide / df.wide),
        offset(log_normaliser(df.wide)) {}

  // log(Γ(ν/2)·√(νπ)/Γ((ν + 1)/2)). Two large log-gammas would cancel, so a series takes over.
  static Extended log_normaliser(Extended nu) {
    // A step from ν to ν + 2 takes log(1 + 1/(ν(ν + 2)))/2 from it.
    Extended excess = 0;
    for (; nu < 32; nu = nu + 2) excess = excess + (excess + 1) / (nu * (nu + 2));
    static constexpr double tail[] = {5461.0 / 52, -691.0 / 88, 31.0 / 36, -17.0 / 112,
                                      1.0 / 20,    -1.0 / 24,   1.0 / 4};
    return log(2 * extended_pi * (excess + 1)) / 2 +
           polynomial(Wide(1 / (nu * nu)), tail).number / nu;
  }

  [[nodiscard]] Limit limit(const Point<Wide>& at) const {
    const Scale<LogLink, Wide> scale(at.spread());
    if (is_infinite(at.r())) return scale.linked(infinity, 0.0, 0.0, -Wide(df), 0.0);
    // Past saturation the loss goes on rising in a straight line.
    const Wide beyond = -at.spread() - Scale<LogLink, Wide>::saturating_log;
    if (!LogLink || beyond <= 0.0 || at.r() == 0.0) return {};
    Terms<Wide> terms =
        (*this)(Point<Wide>{at.y, at.p, {-Scale<LogLink, Wide>::saturating_log, 1.0}});
    terms.value = terms.value + beyond * df;
    return terms;
  }

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    const Scale<LogLink, V> scale(at.spread());
    const V z = LogLink ? at.r() * scale.inverse : at.r() / at.spread();
    const V u = z * z * inverse_df;
    const V damping = 1.0 / (u + 1.0);
    const V pull = V(ratio) / (u + 1.0);
    const V misfit = u * damping * df_plus_one;
    const V value = fma(log1p(u), V(df_plus_one) * 0.5, scale.logarithm + offset);
    return scale.linked(value, z * pull * scale.inverse,
                        (1.0 - u) * damping * (pull * scale.inverse) * scale.inverse,
                        scale.one_minus(abs(at.r()), 1.0) * ((abs(z) + 1.0) * damping),
                        misfit * damping * 2.0);
  }
};

template <bool LogLink>
struct GaussianCrps : ScaleTraits<LogLink> {
  static constexpr int cost = 10;

  static Limit limit(const Point<Wide>& at) {
    if (!LogLink || at.spread() < Scale<LogLink, Wide>::saturating_log) return {};
    if (is_infinite(at.r()))
      return with_spread<Wide>(infinity, sign(at.r()), 0.0, -infinity, -infinity);
    return with_spread<Wide>(infinity, 0.0, 0.0, infinity, infinity);
  }

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    constexpr double inverse_root_pi = 0.5641895835477563;
    constexpr double root_half = 0.7071067811865476;
    // Beyond this many standard deviations the density is lost in any sum, and counts as 0.
    constexpr double far = is_single<V> ? 10 : 36;
    const V r = at.r();
    const V inverse = Scale<LogLink, V>(at.spread()).inverse;
    const V std = LogLink ? 1.0 / inverse : at.spread();
    const V z = LogLink ? r * inverse : r / at.spread();
    const V near = clamp(z, V(far));
    const V bell = select(abs(z) > far, V(0.0), exp_in_range(near * near * -0.5));
    const V grad = erf(near * root_half, bell);
    const V twice_density = bell * (2 * root_half * inverse_root_pi);
    const V slope = twice_density - inverse_root_pi;
    const V bend = twice_density * near * near;
    const V value = fma(r, grad, std * slope);
    if constexpr (LogLink) {
      return with_spread<V>(value, grad, twice_density * inverse, slope * std,
                            (slope + bend) * std);
    } else {
      return with_spread<V>(value, grad, twice_density * inverse, slope, bend * inverse);
    }
  }
};

}  // namespace fusedloss
