// What the processor can run, how much it caches, and what its status flags say.
#pragma once

#include <cfenv>
#include <type_traits>

#include "platform/compiler.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace fusedloss {

#ifdef __x86_64__
bool runs_avx2();
bool runs_avx512();
#endif

size_t last_level_cache_bytes();

// Watches the processor's sticky status flags, which tell for free whether any intermediate result
// left the range of T. For double that means overflow alone.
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
