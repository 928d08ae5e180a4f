// What every layer needs of the compiler and the memory system.
#pragma once

#include <cstddef>
#include <cstdint>

// Code shared between instruction sets must leave no copy for the linker to choose among.
#define FL_INLINE [[gnu::always_inline]] inline
// The result depends on the arguments alone, so a call may be shared or dropped.
#define FL_PURE __attribute__((const))

namespace fusedloss {

using std::ptrdiff_t;
using std::size_t;

constexpr size_t cache_line = 64;

// Starts to read a line into the cache. The address is an integer, since it may lie past an array.
FL_INLINE void fetch(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address));
}

}  // namespace fusedloss
