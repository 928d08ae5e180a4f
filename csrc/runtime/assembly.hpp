// Turns a formula's steps into instructions: their order, and where each result waits.
#pragma once

#include <span>
#include <vector>

#include "kernels/composed.hpp"
#include "kernels/instructions.hpp"

namespace fusedloss {

struct Step {
  Operation operation;
  uint32_t operands[most_operands] = {};  // Earlier steps.
  double number = 0;                      // A constant's.
};

// Which of a block's results a step gives.
struct Output {
  size_t result;
  uint32_t step;
};

struct Assembly {
  std::vector<Instruction> instructions;
  std::vector<Constant> constants;
  uint32_t slot_count = 0;
  int cost = 0;  // In units of a simple instruction.

  [[nodiscard]] Routine routine() const {
    return {instructions.data(), constants.data(), constants.size(), slot_count};
  }
};

// The value is the first output. Throws std::invalid_argument if an operand is not of the kind
// that its operation's form asks for.
Assembly assemble(std::span<const Step> steps, std::span<const Output> outputs, bool with_spares);

}  // namespace fusedloss
