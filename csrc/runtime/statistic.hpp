// A kernel with its parameters, behind an interface that hides which one it is.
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
  std::optional<size_t> outside_domain;  // An Input.
};

// Formulas square and invert their parameters, and the results must stay well inside float32.
bool is_moderate_parameter(double x);

// What to compute for each element, and how the elements combine.
struct Statistic {
  // Throws std::invalid_argument unless the kernel exists and takes these parameters and levels.
  explicit Statistic(std::string_view name, Parameters parameters = {}, Parameters head_levels = {},
                     Reducer how = Reducer::total);

  // For a kernel that is composed at run time, whose maker sets the rest.
  Statistic() = default;

  Reducer reducer = Reducer::total;
  // A root or a ratio will be taken, which can bring a mean from outside float64's range into it.
  bool magnified = false;
  std::vector<double> levels;  // One a head, encoded.

  size_t index = 0;  // Into the tables of kernels.
  std::shared_ptr<const void> loss;
  Verdict (*examine)(const void* loss, const Point<Wide>& at) = nullptr;
  // Sets `outside` to 1 for each element that is outside the domain, many times as fast.
  // Null if the domain is everything, or if only `examine` can tell.
  void (*screen)(const void* loss, const Block<double>& block, double* outside) = nullptr;
  size_t predicted = 1;
  Heads heads = Heads::none;
  bool differentiable = true;
  bool restricts_inputs = false;
  bool fits_float = true;
  int cost = 1;
};

}  // namespace fusedloss
