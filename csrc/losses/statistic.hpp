// A loss with its parameters, behind an interface that hides which one it is.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "kernels/table.hpp"
#include "losses/loss.hpp"

namespace fusedloss {

// One element, worked out in the wide type.
struct Verdict {
  Terms<Wide> terms;
  std::optional<Input> outside_domain;
};

// What to compute for each element, and how the elements combine.
struct Statistic {
  Statistic(std::string_view name, Parameters parameters, Parameters head_levels, Reducer how,
            bool take_root);

  // Whether the value is a plain mean or sum of the elements.
  [[nodiscard]] bool is_separable() const { return differentiable && !root && !divisor; }

  Reducer reducer;
  // The result is the root of the mean. On states: a root or a ratio will be taken, which can bring
  // a mean from outside float64's range back into it.
  bool root;
  // If set, the result is the mean as a percentage of this one's.
  std::shared_ptr<const Statistic> divisor;
  std::vector<double> levels;  // One a head, encoded.

  size_t index = 0;  // Into the tables of kernels.
  std::shared_ptr<const void> loss;
  Verdict (*examine)(const void* loss, const Point<Wide>& at) = nullptr;
  Reads reads = Reads::pair;
  bool differentiable = true;
  bool restricts_inputs = false;
  bool fits_float = true;
  int cost = 1;
};

}  // namespace fusedloss
