// Loops over float64 arrays of any length, a vector at a time.
#pragma once

#include "simd/lanes.hpp"

// Vectors stay in registers only if these lambdas and loops dissolve.
#define FL_INLINE_LAMBDA __attribute__((always_inline))
#define FL_EACH(i, count) _Pragma("GCC unroll 32") for (size_t i = 0; i < (count); ++i)

namespace fusedloss {
namespace {

FL_INLINE void store_first(const Doubles& x, double* to, size_t count) {
  if (count >= lanes) return x.store(to);
  double each[lanes];
  x.store(each);
  FL_EACH(i, lanes - 1) {
    if (i < count) to[i] = each[i];
  }
}

// Calls step(start, load) for each vector of `size` elements, where load(array) reads that vector.
template <class Step>
FL_INLINE void for_vectors(size_t size, const Step& step) {
  size_t i = 0;
  for (; i + lanes <= size; i += lanes) {
    step(i, [i](const auto* from) FL_INLINE_LAMBDA { return Doubles::load(from + i); });
  }
  if (i == size) return;
  step(i, [i, size](const auto* from) FL_INLINE_LAMBDA { return load_first(from + i, size - i); });
}

}  // namespace
}  // namespace fusedloss
