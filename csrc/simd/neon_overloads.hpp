// xsimd picks its 32-bit NEON intrinsics from tuples of function pointers, which GCC resolves too
// late to inline, so every float32 operation would be a call. These overloads for the 64-bit
// architecture take precedence. They must be declared before xsimd is included.
#pragma once

#include <arm_neon.h>

#include "simd/scalar.hpp"

namespace xsimd {

template <class T, class A>
class batch;
template <class T, class A>
class batch_bool;
struct neon64;

namespace kernel {

#define FL_OVERLOAD(name, Result, Operand, T, intrinsic)                                       \
  template <class A>                                                                           \
  FL_INLINE Result<T, A> name(const Operand<T, A>& a, const Operand<T, A>& b, const neon64&) { \
    return intrinsic(a.data, b.data);                                                          \
  }
FL_OVERLOAD(add, batch, batch, float, vaddq_f32)
FL_OVERLOAD(sub, batch, batch, float, vsubq_f32)
FL_OVERLOAD(mul, batch, batch, float, vmulq_f32)
// xsimd's own is a refined estimate, which is not correctly rounded.
FL_OVERLOAD(div, batch, batch, float, vdivq_f32)
FL_OVERLOAD(min, batch, batch, float, vminq_f32)
FL_OVERLOAD(max, batch, batch, float, vmaxq_f32)
FL_OVERLOAD(eq, batch_bool, batch, float, vceqq_f32)
FL_OVERLOAD(lt, batch_bool, batch, float, vcltq_f32)
FL_OVERLOAD(le, batch_bool, batch, float, vcleq_f32)
FL_OVERLOAD(gt, batch_bool, batch, float, vcgtq_f32)
FL_OVERLOAD(ge, batch_bool, batch, float, vcgeq_f32)
FL_OVERLOAD(neq, batch_bool, batch, float, ~vceqq_f32)
FL_OVERLOAD(bitwise_or, batch_bool, batch_bool, float, vorrq_u32)
FL_OVERLOAD(bitwise_and, batch_bool, batch_bool, float, vandq_u32)
#undef FL_OVERLOAD

template <class A>
FL_INLINE double reduce_add(const batch<double, A>& a, const neon64&) {
  return vaddvq_f64(a.data);
}

template <class A>
FL_INLINE batch<float, A> sqrt(const batch<float, A>& a, const neon64&) {
  return vsqrtq_f32(a.data);
}

template <class A>
FL_INLINE batch<float, A> abs(const batch<float, A>& a, const neon64&) {
  return vabsq_f32(a.data);
}

template <class A>
FL_INLINE batch<float, A> select(const batch_bool<float, A>& mask, const batch<float, A>& a,
                                 const batch<float, A>& b, const neon64&) {
  return vbslq_f32(mask.data, a.data, b.data);
}

}  // namespace kernel
}  // namespace xsimd
