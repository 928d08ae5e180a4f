// Integers of 128 bits.
#pragma once

#include <cstdint>

#include "platform/compiler.hpp"

namespace fusedloss {

using Int128 = __int128;
using Uint128 = unsigned __int128;

// For a quotient that fits in 64 bits. The operator calls a routine that Windows doesn't have.
FL_INLINE uint64_t short_quotient(Uint128 dividend, uint64_t divisor) {
#ifdef __x86_64__
  auto low = static_cast<uint64_t>(dividend);
  auto high = static_cast<uint64_t>(dividend >> 64U);
  asm("divq %2" : "+a"(low), "+d"(high) : "r"(divisor) : "cc");
  return low;
#else
  return static_cast<uint64_t>(dividend / divisor);
#endif
}

}  // namespace fusedloss
