// Picks the instruction set.
#pragma once

#include <span>
#include <string_view>
#include <type_traits>

#include "kernels/composed.hpp"
#include "kernels/ensemble.hpp"
#include "platform/processor.hpp"

namespace fusedloss {

struct Isa {
  std::string_view name;
  const LossKernels<float>* losses_float;
  const LossKernels<double>* losses_double;
  const LossKernels<float>* composed_float;
  const LossKernels<double>* composed_double;
  const CommonKernels* common;
  const EnsembleTable* ensemble;

  template <class T>
  [[nodiscard]] LossKernel<T> loss(size_t index, int order) const {
    if constexpr (std::is_same_v<T, float>) {
      return kernel_at(losses_float, composed_float, index, order);
    } else {
      return kernel_at(losses_double, composed_double, index, order);
    }
  }

  template <class T>
  [[nodiscard]] const TileKernels<T>& tiles() const {
    if constexpr (std::is_same_v<T, float>) {
      return common->single;
    } else {
      return common->wide;
    }
  }

  [[nodiscard]] const StateKernels& states(Reducer reducer) const {
    return common->states[static_cast<size_t>(reducer)];
  }
};

// Those that this processor runs, widest first.
std::span<const Isa> available_isas();
const Isa& active_isa();
void use_isa(std::string_view name);

}  // namespace fusedloss
