// Sorts distinct labels.
#pragma once

#include "runtime/labels.hpp"

namespace fusedloss {

// The labels' positions, from the lowest label to the highest. Texts go by character, as in Python.
ByLabel<Code> sorting_order(std::span<const Word> labels);
ByLabel<Code> sorting_order(std::span<const Text> labels);

// Whether each label is above the one before. It may say no of texts with wide characters.
bool are_rising(std::span<const Word> labels);
bool are_rising(std::span<const Text> labels);

}  // namespace fusedloss
