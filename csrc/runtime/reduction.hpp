// One loss's value and derivatives under a reduction.
#pragma once

#include "runtime/sweep.hpp"

namespace fusedloss {

// Fills `outputs`, and a number for each cell unless `cells` is null. With no cells, or with
// `mean` false, the derivatives are those of the sum.
ScalarDerivatives reduce_loss(const Data& data, const Statistic& statistic, bool mean,
                              Outputs& outputs, double* cells);

}  // namespace fusedloss
