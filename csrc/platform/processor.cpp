#include "platform/processor.hpp"

#include <unistd.h>

#include <algorithm>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace fusedloss {

#ifdef __x86_64__

// Each of these names all that its flags in CMakeLists.txt let the compiler use, the implied
// extensions too: a virtual machine may hide any one of them.
bool runs_avx2() {
  __builtin_cpu_init();
  // Older compilers have no name for F16C.
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __get_cpuid(1, &eax, &ebx, &ecx, &edx);
  constexpr unsigned needed =
      bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_AVX | bit_FMA | bit_F16C;
  return (ecx & needed) == needed && __builtin_cpu_supports("avx2");
}

bool runs_avx512() {
  return runs_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512vl");
}

#endif

size_t last_level_cache_bytes() {
  static const size_t bytes = [] {
    constexpr long typical = 32L << 20U;
#ifdef _SC_LEVEL3_CACHE_SIZE
    // A server reports the cache of its whole socket, of which one process gets a part.
    const long reported = sysconf(_SC_LEVEL3_CACHE_SIZE);
    if (reported > 0) return static_cast<size_t>(std::min(reported, typical));
#endif
    return static_cast<size_t>(typical);
  }();
  return bytes;
}

}  // namespace fusedloss
