#include "runtime/dispatch.hpp"

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <string>
#include <vector>

namespace fusedloss {
namespace {

#define FL_TABLES(isa)                                                                      \
  Isa {                                                                                     \
    #isa, isa::losses_float, isa::losses_double, isa::composed_float, isa::composed_double, \
        &isa::common, &isa::ensemble                                                        \
  }

std::vector<Isa> detect() {
#ifdef __x86_64__
  std::vector<Isa> found;
  if (runs_avx512()) found.push_back(FL_TABLES(avx512));
  if (runs_avx2()) found.push_back(FL_TABLES(avx2));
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

}  // namespace fusedloss
