// Scores of a prediction that has several numbers for one target: an interval, or an ensemble.
#pragma once

#include "losses/loss.hpp"

namespace fusedloss {

// The two predicted arguments are the lower and the upper end.
struct OfInterval : Traits {
  static constexpr size_t predicted = 2;
  static constexpr bool has_spread = false;
};

struct Covered : OfInterval {
  static constexpr bool differentiable = false;

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    const V& upper = at.further[0];
    const V inside = select((at.p <= at.y) & (at.y <= upper), V(1.0), 0.0);
    // NOLINTNEXTLINE(misc-redundant-expression): true for NaN.
    return {nan_where((at.y != at.y) | (at.p != at.p) | (upper != upper), inside)};
  }
};

// The width is split at the target, so that each end has a term that is never negative.
struct Winkler : OfInterval {
  static constexpr size_t parameters = 1;
  static constexpr int cost = 2;
  Constant steep;  // The slope of an end that is on the wrong side.
  explicit Winkler(Parameters given) : steep((2.0 / Wide(given[0]) - 1.0).number) {}

  template <class V>
  [[nodiscard]] FL_INLINE V slope(const V& overshoot) const {
    return select(overshoot > 0.0, V(steep), select(overshoot == 0.0, V(0.0), -1.0));
  }

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    const V too_high = at.r();
    const V too_low = at.y - at.further[0];
    const V by_lower = slope(too_high);
    const V by_upper = slope(too_low);
    return with_spread<V>(by_lower * too_high + by_upper * too_low, by_lower, 0.0, 0.0 - by_upper,
                          0.0);
  }
};

// runtime/members.hpp turns an ensemble into three predicted arguments: its plain and its fair
// CRPS, and the unit of both. It also carries the derivatives by the first two on to the members.
struct EnsembleCrps : Traits {
  static constexpr size_t parameters = 1;
  static constexpr size_t predicted = 3;
  static constexpr bool has_spread = false;
  static constexpr bool is_broad = true;  // The sort takes the time, so the least code will do.
  Constant fair;
  explicit EnsembleCrps(Parameters given) : fair(given[0]) {}

  template <class V>
  FL_INLINE Terms<V> operator()(const Point<V>& at) const {
    const V score = select(V(fair) > 0.0, at.further[0], at.p) * at.further[1];
    return with_spread<V>(score, 1.0 - V(fair), 0.0, fair, 0.0);
  }
};

}  // namespace fusedloss
