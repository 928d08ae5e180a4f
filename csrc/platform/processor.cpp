#include "platform/processor.hpp"

#include <algorithm>

#include "platform/system.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace fusedloss {

#ifdef __x86_64__

namespace {

// Whether the system saves these groups of registers, and cpuid's leaves 1 and 7 have these bits.
// __builtin_cpu_supports needs a library that Clang doesn't link on Windows.
bool offers(unsigned registers, unsigned first_leaf, unsigned seventh_leaf) {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  first_leaf |= bit_OSXSAVE;
  if (__get_cpuid(1, &eax, &ebx, &ecx, &edx) == 0 || (ecx & first_leaf) != first_leaf) return false;
  asm volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
  return (eax & registers) == registers && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 &&
         (ebx & seventh_leaf) == seventh_leaf;
}

}  // namespace

// Each of these names all that its flags in CMakeLists.txt let the compiler use, the implied
// extensions too: a virtual machine may hide any one of them.
bool runs_avx2() {
  constexpr unsigned ymm_registers = 0x6;
  return offers(
      ymm_registers,
      bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_AVX | bit_FMA | bit_F16C,
      bit_AVX2);
}

bool runs_avx512() {
  constexpr unsigned zmm_registers = 0xe0;
  return runs_avx2() &&
         offers(zmm_registers, 0,
                bit_AVX512F | bit_AVX512CD | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
}

#endif

size_t last_level_cache_bytes() {
  static const size_t bytes = [] {
    constexpr size_t typical = size_t{32} << 20U;
    // A server reports the cache of its whole socket, of which one process gets a part.
    const size_t reported = reported_cache_bytes();
    return reported > 0 ? std::min(reported, typical) : typical;
  }();
  return bytes;
}

}  // namespace fusedloss
