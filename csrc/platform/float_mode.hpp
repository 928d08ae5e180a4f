// The kernels assume the floating-point mode that a process starts in: round to nearest, keep
// subnormals, trap nothing. A thread may be in any other, as after torch.set_flush_denormal(True).
#pragma once

#include <cstdint>

namespace fusedloss {

// The control registers themselves, since what <cfenv> does with flushing differs by system.
#ifdef __x86_64__
struct FloatMode {
  uint32_t sse = 0x1f80;
  uint16_t x87 = 0x37f;  // This unit reads NumPy's longdouble, which Windows doesn't have.

  static FloatMode current() {
    FloatMode mode;
    asm volatile("stmxcsr %0" : "=m"(mode.sse));
#ifndef _WIN32
    asm volatile("fnstcw %0" : "=m"(mode.x87));
#endif
    return mode;
  }

  [[nodiscard]] bool is_default() const {
    constexpr uint32_t status_flags = 0x3f;
    return (sse & ~status_flags) == FloatMode{}.sse && x87 == FloatMode{}.x87;
  }

  void enter() const {
    asm volatile("ldmxcsr %0" : : "m"(sse) : "memory");
#ifndef _WIN32
    // A flag left standing would trap as soon as its exception was unmasked.
    asm volatile("fnclex; fldcw %0" : : "m"(x87) : "memory");
#endif
  }
};
#else
struct FloatMode {
  uint64_t control = 0;

  static FloatMode current() {
    FloatMode mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode.control));
    return mode;
  }

  [[nodiscard]] bool is_default() const {
    constexpr uint64_t flushing = 0x1000003;
    constexpr uint64_t rounding = 0xc00000;
    constexpr uint64_t traps = 0x9f00;
    return (control & (flushing | rounding | traps)) == 0;
  }

  void enter() const { asm volatile("msr fpcr, %0" : : "r"(control) : "memory"); }
};
#endif

// Keeps this thread in the default mode for a scope. Reading the mode is cheap and writing it is
// not, so a thread that is already there writes nothing.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    if (!found_.is_default()) [[unlikely]]
      FloatMode{}.enter();
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (!found_.is_default()) [[unlikely]]
      found_.enter();
  }

 private:
  FloatMode found_ = FloatMode::current();
};

}  // namespace fusedloss
