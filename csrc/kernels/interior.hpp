// The work on each row in a step of the interior point method, which linear/_interior.py leads.
#pragma once

#include "platform/compiler.hpp"

namespace fusedloss {

// A number for each row, in arrays that follow one another in this order. A row's residual is
// over − under, and its slope lies `headroom` below the highest and `legroom` above the lowest.
struct Hinges {
  // The caller sets these, and zeros in the rest.
  double *level, *residual, *over, *under, *headroom, *legroom;
  // The next direction solves a system of Xᵀ·diag(weight)·X and Xᵀ·aim.
  double *weight, *aim;
  // What the direction takes from `over`, `under` and `headroom`. `legroom` gains the last.
  double *over_loss, *under_loss, *turn;
  // The corrector's additions to `over` and `under`.
  double *over_extra, *under_extra;
  size_t rows;

  static constexpr size_t arrays = 13;
};

// The duality gap, and the sum of the slopes' sizes.
struct Standing {
  double gap, mass;
};

struct Direction {
  // The largest shares that a whole step takes from a part of a residual, and from a slope's room.
  double primal_share, dual_share;
  // Steps of lengths p and d add p·d·by_both − p·by_primal − d·by_dual to the gap.
  double by_primal, by_dual, by_both;
};

// `moved` is what the direction adds to each prediction.
struct InteriorKernels {
  // Takes the step, and sets the weights and the aims for the next predictor.
  Standing (*advance)(const Hinges& hinges, const double* moved, double primal, double dual);
  Direction (*direct)(const Hinges& hinges, const double* moved);
  // Sets the aims for the corrector, which brings each product of a part and its room to `target`.
  void (*correct)(const Hinges& hinges, double target);
};

}  // namespace fusedloss
