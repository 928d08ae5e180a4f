// Losses with a level τ, which weigh a prediction that is too low by τ and one too high by 1 − τ.
#pragma once

#include "losses/loss.hpp"

namespace fusedloss {

// A level near 1 would lose 1 − τ to rounding, so it travels as τ − 1.
inline double encode_level(double tau) { return tau > 0.5 ? tau - 1 : tau; }

template <class V>
FL_INLINE V side_weight(const V& r, const V& level) {
  const auto high = level < 0.0;
  return select(r < 0.0, select(high, level + 1.0, level), select(high, -level, 1.0 - level));
}

struct Pinball {
  template <class V>
  FL_INLINE static Terms<V> terms(const V& r, const V& level) {
    const V grad = select(r == 0.0, V(0.0), times_sign(side_weight(r, level), r));
    return {grad * r, grad};
  }
};

struct Expectile {
  template <class V>
  FL_INLINE static Terms<V> terms(const V& r, const V& level) {
    const V weight = side_weight(r, level);
    const V half_grad = weight * r;
    return {half_grad * r, half_grad + half_grad, weight + weight};
  }
};

template <class Shape>
struct OneLevel : Traits {
  static constexpr size_t parameters = 1;
  Constant level;
  explicit OneLevel(Parameters given) : level(encode_level(given[0])) {}

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    return Shape::terms(at.r(), V(level));
  }
};

template <class Shape>
struct EachLevel : Traits {
  static constexpr Heads heads = Heads::levels;

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    return Shape::terms(at.r(), at.level);
  }
};

// Each head also pays for standing above the next one.
struct OrderedPinball : Traits {
  static constexpr size_t parameters = 1;
  static constexpr Heads heads = Heads::levels_and_neighbours;
  static constexpr int cost = 2;
  Constant penalty;
  explicit OrderedPinball(Parameters given) : penalty(given[0]) {}

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    const Terms<V> own = Pinball::terms(at.r(), at.level);
    const auto above_next = at.p > at.next;
    const V push =
        select(above_next, V(penalty), V(0.0)) - select(at.previous > at.p, V(penalty), V(0.0));
    return {fma(select(above_next, at.p - at.next, V(0.0)), V(penalty), own.value),
            own.grad + push};
  }
};

}  // namespace fusedloss
