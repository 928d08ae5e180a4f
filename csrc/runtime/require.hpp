// Refuses an argument. Python sees a ValueError.
#pragma once

#include <stdexcept>

namespace fusedloss {

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

}  // namespace fusedloss
