// The losses that are put together at run time, formulas and sums, as their kernels read them.
#pragma once

#include "kernels/table.hpp"
#include "simd/scalar.hpp"

namespace fusedloss {

// A kernel's index from here on is in the composed table: a formula, and then a sum.
constexpr size_t first_composed = 1 << 16;
constexpr size_t sum_index = first_composed + 1;

template <class T>
FL_INLINE LossKernel<T> kernel_at(const LossKernels<T>* built_in, const LossKernels<T>* composed,
                                  size_t index, int order) {
  return (index < first_composed ? built_in[index] : composed[index - first_composed])
      .by_order[order];
}

// The calling thread's working memory, on a cache line, and valid until it asks again.
using ThreadRoom = void* (*)(size_t bytes);

struct Instruction;

// What computes the results up to one order of derivative. Its slots begin with the target, the
// predicted arguments and the constants.
struct Routine {
  const Instruction* instructions = nullptr;
  const Constant* constants = nullptr;
  size_t constant_count = 0, slot_count = 0;
};

struct Formula {
  // For processors with few registers, and for those with spare ones.
  Routine plain[3], with_spares[3];
  size_t predicted = 1;
  ThreadRoom room = nullptr;
};

struct Term {
  Constant factor;
  size_t index;
  const void* loss;
  size_t predicted;
  // Null unless the terms differ in their levels. The block's "level" of head j is then −j.
  const double* levels;
};

// The terms with the most predicted arguments come first.
struct SumOfTerms {
  const Term *begin = nullptr, *end = nullptr;
  ThreadRoom room = nullptr;
};

#define FL_DECLARE_COMPOSED(isa)                           \
  namespace isa {                                          \
  extern const LossKernels<float>* const composed_float;   \
  extern const LossKernels<double>* const composed_double; \
  }

#ifdef __x86_64__
FL_DECLARE_COMPOSED(avx512)
FL_DECLARE_COMPOSED(avx2)
FL_DECLARE_COMPOSED(sse2)
#else
FL_DECLARE_COMPOSED(neon)
#endif

}  // namespace fusedloss
