// The kernel of every built-in loss. Compiled for each instruction set (FL_ISA) and type (FL_TYPE).
#include "kernels/fused.hpp"
#include "losses/list.hpp"

namespace fusedloss {
namespace {

struct Entry {
  template <class Loss>
  static consteval LossKernels<T> of(const char* /*name*/) {
    if constexpr (Loss::needs_double && sizeof(T) < sizeof(double)) {
      return {};
    } else if constexpr (Loss::differentiable) {
      return {{fused<Loss, 0>, fused<Loss, 1>, fused<Loss, 2>}};
    } else {
      return {{fused<Loss, 0>, nullptr, nullptr}};
    }
  }
};

constexpr auto table = for_every_loss<Entry>();

}  // namespace

constinit const LossKernels<T>* const FL_ISA::FL_TABLE = table.data();

}  // namespace fusedloss
