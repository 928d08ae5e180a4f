// Makes statistics of a user's formula and of a sum of losses.
#pragma once

#include <utility>

#include "runtime/assembly.hpp"
#include "runtime/statistic.hpp"

namespace fusedloss {

// These throw std::invalid_argument for what is not well formed.
Operation operation_named(std::string_view name);

// The steps begin with the target and the predicted arguments. `results` are the steps of the
// value, and then of the gradient and the Hessian by each predicted argument in turn.
Statistic formula_statistic(std::vector<Step> steps, const std::vector<uint32_t>& results);

// Each term comes with its factor, and none is a sum.
Statistic sum_statistic(std::vector<std::pair<double, Statistic>> terms);

}  // namespace fusedloss
