// Symmetric losses of the residual alone.
#pragma once

#include "losses/loss.hpp"

namespace fusedloss {

struct Squared : Traits {
  static constexpr size_t parameters = 1;
  Constant factor;
  explicit Squared(Parameters given) : factor(given[0]) {}

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    const V r = at.r();
    const V half_grad = r * factor;
    return {half_grad * r, half_grad + half_grad, V(factor) * 2.0};
  }
};

struct Absolute : Traits {
  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    return {abs(at.r()), sign(at.r())};
  }
};

// SmoothL1 is Huber over δ. They differ in one factor, which is `curvature`.
struct Huber : Traits {
  static constexpr size_t parameters = 2;
  Constant delta, curvature;
  Threshold edge;
  explicit Huber(Parameters given)
      : delta(given[0]), curvature(Extended(1) / given[1]), edge(given[0]) {}

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    const V r = at.r();
    const V inner = clamp(r, V(delta));
    const V grad = inner * curvature;
    return {grad * fnma(inner, V(0.5), r), grad, select(abs(r) > edge.floor, V(0.0), curvature)};
  }
};

struct LogCosh : Traits {
  static constexpr int cost = 6;
  static constexpr bool is_serial = true;

  // With t = expm1|r|, cosh r − 1 = t²/2(t + 1) and tanh|r| = t(t + 2)/(t(t + 2) + 2): neither
  // cancels. Past `far`, where t² would soon overflow, the loss is a straight line.
  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    constexpr double far = is_single<V> ? 40 : 350;
    // The Hessian is 0 a little sooner, so that a mean's divisor does not make it underflow.
    constexpr double flat = is_single<V> ? far : 320;
    const V size = abs(at.r());
    const V near = min(size, V(far));
    const V t = expm1_in_range(near);
    const V excess = t * t / fma(t, V(2.0), V(2.0));
    const V cosh = excess + 1.0;
    const V rise = t * (t + 2.0);
    return {log1p(excess) + (size - near), times_sign(rise / (rise + 2.0), at.r()),
            select(size > flat, V(0.0), 1.0 / (cosh * cosh))};
  }
};

struct EpsilonInsensitive : Traits {
  static constexpr size_t parameters = 1;
  Threshold epsilon;
  explicit EpsilonInsensitive(Parameters given) : epsilon(given[0]) {}

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    const V beyond = abs(at.r()) - epsilon.floor - epsilon.rest;
    const auto inside = beyond <= 0.0;
    return {select(inside, V(0.0), beyond), select(inside, V(0.0), times_sign(V(1.0), at.r()))};
  }
};

// The robust losses below are quadratic for |r| well under c.
struct Robust : Traits {
  static constexpr size_t parameters = 1;
  static constexpr int cost = 4;
  Constant c, c_squared, inverse, inverse_squared;

  explicit Robust(Parameters given)
      : c(given[0]),
        c_squared(c.wide * c.wide),
        inverse(1 / c.wide),
        inverse_squared(1 / c_squared.wide) {}

  static Limit unbounded(const Point<Wide>& at, Wide slope) {
    if (!is_infinite(at.r())) return {};
    return {{infinity, times_sign(slope, at.r())}};
  }
};

struct PseudoHuber : Robust {
  using Robust::Robust;
  [[nodiscard]] Limit limit(const Point<Wide>& at) const { return unbounded(at, c); }

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    const V r = at.r();
    const V spread = fma(r * r, V(inverse_squared), V(1.0));
    const V root = sqrt(spread);
    return {r * r / (root + 1.0), r / root, 1.0 / (spread * root)};
  }
};

struct Fair : Robust {
  using Robust::Robust;
  [[nodiscard]] Limit limit(const Point<Wide>& at) const { return unbounded(at, c); }

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    const V x = abs(at.r()) * inverse;
    const V damping = 1.0 / (x + 1.0);
    const V gap = Logarithm<V>(x + 1.0, x).shortfall(x);
    return {gap * c_squared, at.r() * damping, damping * damping};
  }
};

struct Cauchy : Robust {
  using Robust::Robust;
  static Limit limit(const Point<Wide>& at) { return unbounded(at, 0.0); }

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    const V r = at.r();
    const V u = r * r * inverse_squared;
    const V damping = 1.0 / (u + 1.0);
    return {log1p(u) * (V(c_squared) * 0.5), r * damping, (1.0 - u) * damping * damping};
  }
};

struct Tukey : Robust {
  static constexpr int cost = 2;
  Constant ceiling;
  explicit Tukey(Parameters given) : Robust(given), ceiling(c_squared.wide / 6) {}

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    const auto outside = abs(at.r()) > c;
    const V r = select(outside, V(0.0), at.r());
    const V u = select(outside, V(1.0), r * r * inverse_squared);
    const V t = 1.0 - u;
    // 1 − t³ = u(1 + t + t²)
    return {u * ceiling * fma(t, t + 1.0, V(1.0)), r * t * t, t * fnma(u, V(5.0), V(1.0))};
  }
};

}  // namespace fusedloss
