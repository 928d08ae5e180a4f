// A plan's values under a reduction, and one loss's derivatives.
#pragma once

#include "runtime/slopes.hpp"

namespace fusedloss {

// Writes a row of cells for each model and pooling rule. If float64 can't be trusted with a model's
// they come from the wide type, and so do the cells that are then returned.
std::optional<WideCells> reduce_values(const Data& data, const Plan& plan, double* values);

// Fills `outputs`, and a number for each cell unless `cells` is null. With `mean` false, the
// derivatives are those of the sum. With `whole`, they are those of the mean over all the parts.
ByResult reduce_loss(const Data& data, const Plan& plan, bool mean, Outputs& outputs, double* cells,
                     const Whole* whole);

}  // namespace fusedloss
