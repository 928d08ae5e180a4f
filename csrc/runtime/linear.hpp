// The passes that a linear model makes over its design matrix.
#pragma once

#include "runtime/design.hpp"

namespace fusedloss {

// A (rows, heads) array of any dtype and layout, which is read a head at a time.
struct ByHead {
  Operand operand;  // Bound to a walk in which the rows are innermost.
  size_t rows = 0;

  explicit operator bool() const { return static_cast<bool>(operand); }
};

// Writes the predictions, a head at a time.
Findings predict(const Pass& pass, double* to);

// The slopes are `vectors`, or the weights times the predictions if the pass has heads. The
// curvatures are the weights. An absent array is all ones.
Findings weigh(const Pass& pass, const ByHead& weights, const ByHead& vectors);

struct LinearLoss {
  const Statistic& statistic;
  const Data& data;  // (rows, heads) in C order, without the prediction.
  int order = 0;
  ByHead offset;
  // As DesignKernels::floor, which reads `targets`.
  std::optional<double> floor;
  ByHead targets;
};

// The slopes and curvatures are the loss's weighted derivatives.
Findings sum_loss(const Pass& pass, const LinearLoss& loss);

}  // namespace fusedloss
