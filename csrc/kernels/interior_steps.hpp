// The kernels of interior.hpp. Lanes past the last row hold zeros, and add nothing to a result.
#pragma once

#include "kernels/interior.hpp"
#include "kernels/vector_loops.hpp"

namespace fusedloss {
namespace {

// In this form nothing cancels at a level of 0 or 1, where a slope may be far below its range.
FL_INLINE Doubles slope_of(const Doubles& level, const Doubles& headroom, const Doubles& legroom) {
  return (1.0 - level) * legroom - level * headroom;
}

FL_INLINE Doubles share_of(const Doubles& loss, const Doubles& whole) {
  return select(loss > 0.0, loss / whole, Doubles(0.0));
}

FL_INLINE double total_of(const Doubles& x) { return xsimd::reduce_add(x.lanes); }

// xsimd's own exports functions on Arm.
FL_INLINE double largest_of(const Doubles& x) {
  double each[lanes];
  x.store(each);
  double largest = each[0];
  for (const double one : each) largest = one > largest ? one : largest;
  return largest;
}

inline Standing advance(const Hinges& given, const double* moved, double primal, double dual) {
  const Hinges h = given;
  Doubles gap = 0.0;
  Doubles mass = 0.0;
  for_vectors(h.rows, [&](size_t i, const auto& load) FL_INLINE_LAMBDA {
    const auto store = [&](const Doubles& x, double* to)
                           FL_INLINE_LAMBDA { store_first(x, to + i, h.rows - i); };
    const Doubles level = load(h.level);
    const Doubles residual = load(h.residual) + load(moved) * primal;
    const Doubles over = load(h.over) - load(h.over_loss) * primal;
    const Doubles under = load(h.under) - load(h.under_loss) * primal;
    const Doubles headroom = load(h.headroom) - load(h.turn) * dual;
    const Doubles legroom = load(h.legroom) + load(h.turn) * dual;
    const Doubles weight = 1.0 / (over / headroom + under / legroom);
    store(residual, h.residual);
    store(over, h.over);
    store(under, h.under);
    store(headroom, h.headroom);
    store(legroom, h.legroom);
    store(weight, h.weight);
    store(slope_of(level, headroom, legroom) + weight * residual, h.aim);
    store(0.0, h.over_extra);
    store(0.0, h.under_extra);
    gap = gap + (over * headroom + under * legroom);
    mass = mass + slope_of(level, -headroom, legroom);
  });
  return {total_of(gap), total_of(mass)};
}

inline Direction direct(const Hinges& given, const double* moved) {
  const Hinges h = given;
  Doubles primal = 0.0;
  Doubles dual = 0.0;
  Doubles by_primal = 0.0;
  Doubles by_dual = 0.0;
  Doubles by_both = 0.0;
  for_vectors(h.rows, [&](size_t i, const auto& load) FL_INLINE_LAMBDA {
    const Doubles over = load(h.over);
    const Doubles under = load(h.under);
    const Doubles headroom = load(h.headroom);
    const Doubles legroom = load(h.legroom);
    const Doubles over_extra = load(h.over_extra);
    const Doubles under_extra = load(h.under_extra);
    const Doubles aimed = load(h.residual) + under_extra - over_extra;
    const Doubles turn = load(h.weight) * (load(moved) + aimed);
    const Doubles of_headroom = select(turn == 0.0, turn, turn / headroom);
    const Doubles of_legroom = select(turn == 0.0, turn, -turn / legroom);
    const Doubles over_loss = over - over_extra - over * of_headroom;
    const Doubles under_loss = under - under_extra - under * of_legroom;
    store_first(turn, h.turn + i, h.rows - i);
    store_first(over_loss, h.over_loss + i, h.rows - i);
    store_first(under_loss, h.under_loss + i, h.rows - i);
    primal = max(primal, max(share_of(over_loss, over), share_of(under_loss, under)));
    dual = max(dual, max(of_headroom, of_legroom));
    by_primal = by_primal + (over_loss * headroom + under_loss * legroom);
    by_dual = by_dual + (over - under) * turn;
    by_both = by_both + (over_loss - under_loss) * turn;
  });
  return {largest_of(primal), largest_of(dual), total_of(by_primal), total_of(by_dual),
          total_of(by_both)};
}

inline void correct(const Hinges& given, double target) {
  const Hinges h = given;
  for_vectors(h.rows, [&](size_t i, const auto& load) FL_INLINE_LAMBDA {
    const Doubles headroom = load(h.headroom);
    const Doubles legroom = load(h.legroom);
    const Doubles over_extra = (target - load(h.over_loss) * load(h.turn)) / headroom;
    const Doubles under_extra = (target + load(h.under_loss) * load(h.turn)) / legroom;
    const Doubles aimed = load(h.residual) + under_extra - over_extra;
    const Doubles aim = slope_of(load(h.level), headroom, legroom) + load(h.weight) * aimed;
    store_first(over_extra, h.over_extra + i, h.rows - i);
    store_first(under_extra, h.under_extra + i, h.rows - i);
    store_first(aim, h.aim + i, h.rows - i);
  });
}

}  // namespace
}  // namespace fusedloss
