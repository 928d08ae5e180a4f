// The arrays that a kernel reads and writes, by number.
#pragma once

#include "platform/compiler.hpp"

namespace fusedloss {

// A loss predicts one to three arguments for each target: a mean and a variance, say.
constexpr size_t most_predicted = 3;

// The predicted arguments lie side by side from `prediction` on, and so do their derivatives.
enum Input : unsigned char {
  target,
  prediction,
  weight = prediction + most_predicted,
  // The rest are made by the runtime, for a loss with heads.
  level,
  next,
  previous,
  input_count,
};
constexpr size_t given_input_count = weight + 1;

enum Result : unsigned char {
  value,
  grad,
  hess = grad + most_predicted,
  result_count = hess + most_predicted,
};

// What a loss needs to know of its heads.
enum class Heads : unsigned char { none, levels, levels_and_neighbours };

}  // namespace fusedloss
