// The math primitives by name, so that tests can reach each one apart from the losses.
#pragma once

#include <cstring>

#include "simd/math.hpp"

namespace fusedloss {

// Returns whether there is a primitive of this name. Most of them ignore `others`.
template <class T>
using PrimitiveKernel = bool (*)(const char* name, const T* values, const T* others, T* results,
                                 size_t size);

struct PrimitiveKernels {
  PrimitiveKernel<float> float32;
  PrimitiveKernel<double> float64;
};

extern const PrimitiveKernels primitives_sse2, primitives_avx2, primitives_avx512, primitives_neon;

template <class V, class T = typename V::Element>
static bool apply_primitive(const char* name, const T* values, const T* others, T* results,
                            size_t size) {
  const auto offer = [&](const char* offered, V (*primitive)(V, V)) {
    if (std::strcmp(name, offered) != 0) return false;
    for (size_t i = 0; i < size; i += V::size) {
      const size_t bytes = (size - i < V::size ? size - i : V::size) * sizeof(T);
      T x[V::size] = {};
      T other[V::size] = {};
      std::memcpy(x, values + i, bytes);
      std::memcpy(other, others + i, bytes);
      primitive(V::load(x), V::load(other)).store(x);
      std::memcpy(results + i, x, bytes);
    }
    return true;
  };
  static constexpr double cubic[] = {2, -3, 5, 7};
  return offer("sign", [](V x, V) { return sign(x); }) ||
         offer("clamp", [](V x, V bound) { return clamp(x, bound); }) ||
         offer("nan_where", [](V x, V flag) { return nan_where(flag > 0.0, x); }) ||
         offer("polynomial", [](V x, V) { return polynomial(x, cubic); }) ||
         offer("exp_in_range", [](V x, V) { return exp_in_range(x); }) ||
         offer("expm1_in_range", [](V x, V) { return expm1_in_range(x); }) ||
         offer("exp", [](V x, V) { return exp(x); }) ||
         offer("exp_or_zero", [](V x, V) { return exp_or_zero(x); }) ||
         offer("exponent", [](V x, V) { return Logarithm<V>(x).exponent; }) ||
         offer("near", [](V x, V) { return Logarithm<V>(x).near; }) ||
         offer("shortfall", [](V x, V) { return Logarithm<V>(x + 1.0, x).shortfall(x); }) ||
         offer("log", [](V x, V) { return log(x); }) ||
         offer("log1p", [](V x, V) { return log1p(x); }) ||
         offer("erf", [](V x, V bell) { return erf(x, bell); }) ||
         offer("stirling_remainder", [](V x, V) { return stirling_remainder(x); }) ||
         offer("stirling_value", [](V x, V) { return StirlingFall<V>(x, x).value; }) ||
         offer("stirling_slope", [](V x, V) { return StirlingFall<V>(x, x).slope; }) ||
         offer("stirling_bend", [](V x, V) { return StirlingFall<V>(x, x).bend; }) ||
         offer("value_chord", [](V a, V gap) { return StirlingFall<V>(a, a - gap).value_chord; }) ||
         offer("slope_chord", [](V a, V gap) { return StirlingFall<V>(a, a - gap).slope_chord; }) ||
         offer("bend_chord", [](V a, V gap) { return StirlingFall<V>(a, a - gap).bend_chord; }) ||
         offer("atanh_tail", [](V s, V) { return atanh_tail(s); }) ||
         offer("product", [](V y, V) { return SmallFactorial<V>(y).product; }) ||
         offer("logarithm", [](V y, V) {
           const SmallFactorial<V> factorial(y);
           return factorial.logarithm(log(factorial.product));
         });
}

}  // namespace fusedloss
