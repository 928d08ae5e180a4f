// Picks the instruction set, and knows the few other facts about the processor that matter.
#pragma once

#include <cfenv>
#include <span>
#include <string_view>
#include <type_traits>

#include "kernels/table.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace fusedloss {

struct Isa {
  std::string_view name;
  const LossKernels<float>* losses_float;
  const LossKernels<double>* losses_double;
  const CommonKernels* common;

  template <class T>
  [[nodiscard]] LossKernel<T> loss(size_t index, int order) const {
    if constexpr (std::is_same_v<T, float>) {
      return losses_float[index].by_order[order];
    } else {
      return losses_double[index].by_order[order];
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

size_t last_level_cache_bytes();

// Watches the processor's sticky status flags, which tell for free whether any intermediate result
// left the range of T. Underflow in float64 is not watched: its own range is the limit.
template <class T>
class RangeWatch {
 public:
  RangeWatch() {
    if (left_range()) clear();
  }

#ifdef __x86_64__
  [[nodiscard]] bool left_range() const { return (_mm_getcsr() & watched) != 0; }

 private:
  static void clear() { _mm_setcsr(_mm_getcsr() & ~watched); }
  static constexpr unsigned watched =
      _MM_EXCEPT_OVERFLOW | (std::is_same_v<T, float> ? _MM_EXCEPT_UNDERFLOW : 0);
#else
  [[nodiscard]] bool left_range() const { return std::fetestexcept(watched) != 0; }

 private:
  static void clear() { std::feclearexcept(watched); }
  static constexpr int watched = FE_OVERFLOW | (std::is_same_v<T, float> ? FE_UNDERFLOW : 0);
#endif
};

// Makes stores that bypassed the cache visible to other threads.
inline void finish_streaming() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

}  // namespace fusedloss
