// The losses that are put together at run time, formulas and sums, as their kernels read them.
#pragma once

#include "kernels/table.hpp"
#include "simd/scalar.hpp"

namespace fusedloss {

// A kernel's index from here on is in the composed table: a formula of one, two or three predicted
// arguments, and then a sum.
constexpr size_t first_composed = 1 << 16;
constexpr size_t sum_index = first_composed + most_predicted;

template <class T>
FL_INLINE LossKernel<T> kernel_at(const LossKernels<T>* built_in, const LossKernels<T>* composed,
                                  size_t index, int order) {
  return (index < first_composed ? built_in[index] : composed[index - first_composed])
      .by_order[order];
}

// The calling thread's working memory, on a cache line, and valid until it asks again.
using ThreadRoom = void* (*)(size_t bytes);

// A formula runs on a machine with one accumulator, which stays in the processor's registers, and
// slots in the first-level cache. Each holds several vectors. The slots begin with the target, the
// predicted arguments and the constants.
struct Instruction {
  // The value of `to` if the result needs no slot.
  static constexpr uint32_t nowhere = ~uint32_t{0};

  uint32_t code, from[3], to;
};

// What computes the results up to one order of derivative.
struct Routine {
  const Instruction *begin = nullptr, *end = nullptr;
  const Constant* constants = nullptr;
  size_t constant_count = 0, slot_count = 0;
  uint32_t results[result_count] = {};  // Slots.
};

struct Formula {
  Routine by_order[3];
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
