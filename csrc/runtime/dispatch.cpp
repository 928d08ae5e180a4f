#include "runtime/dispatch.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <string>
#include <vector>

namespace fusedloss {
namespace {

#define FL_TABLES(isa) \
  Isa { #isa, isa::losses_float, isa::losses_double, &isa::common }

std::vector<Isa> detect() {
#ifdef __x86_64__
  __builtin_cpu_init();
  std::vector<Isa> found;
  // Every processor with AVX2 also has F16C.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512vl")) {
      found.push_back(FL_TABLES(avx512));
    }
    found.push_back(FL_TABLES(avx2));
  }
  found.push_back(FL_TABLES(sse2));
  return found;
#else
  return {FL_TABLES(neon)};
#endif
}

std::atomic<size_t> active_index = 0;

}  // namespace

std::span<const Isa> available_isas() {
  static const std::vector<Isa> isas = detect();
  return isas;
}

const Isa& active_isa() { return available_isas()[active_index.load(std::memory_order_relaxed)]; }

void use_isa(std::string_view name) {
  const auto isas = available_isas();
  const auto found = std::ranges::find(isas, name, &Isa::name);
  if (found == isas.end()) throw std::invalid_argument("no instruction set " + std::string(name));
  active_index = static_cast<size_t>(found - isas.begin());
}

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
