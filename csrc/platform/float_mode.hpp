// The kernels assume the floating-point mode that a process starts in: round to nearest, keep
// subnormals, trap nothing. A thread may be in any other, as after torch.set_flush_denormal(True).
#pragma once

#include <cfenv>
#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace fusedloss {

inline bool float_mode_is_default() {
#ifdef __x86_64__
  // NumPy's longdouble is read by the x87 unit, which has a mode of its own.
  uint16_t x87 = 0;
  asm volatile("fnstcw %0" : "=m"(x87));
  return (_mm_getcsr() & ~unsigned{_MM_EXCEPT_MASK}) == _MM_MASK_MASK && x87 == 0x37f;
#else
  constexpr uint64_t flushing = 0x1000003;
  constexpr uint64_t rounding = 0xc00000;
  constexpr uint64_t traps = 0x9f00;
  uint64_t control = 0;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  return (control & (flushing | rounding | traps)) == 0;
#endif
}

// Keeps this thread in the default mode for a scope. Reading the mode is cheap and writing it is
// not, so a thread that is already there writes nothing.
class DefaultFloatMode {
 public:
  DefaultFloatMode() : changed_(!float_mode_is_default()) {
    if (changed_) [[unlikely]] {
      std::fegetenv(&found_);
      std::fesetenv(FE_DFL_ENV);
    }
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (changed_) [[unlikely]]
      std::fesetenv(&found_);
  }

 private:
  bool changed_;
  std::fenv_t found_;
};

}  // namespace fusedloss
