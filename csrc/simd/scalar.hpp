// One number behind the same interface as a Pack, so that a formula serves both.
#pragma once

#include <limits>
#include <type_traits>

#include "platform/compiler.hpp"
#include "simd/extended.hpp"

namespace fusedloss {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

// A loss's parameter, rounded once to each working precision.
struct Constant {
  Constant() = default;
  explicit Constant(Extended exact)
      : wide(exact), as_double(static_cast<double>(exact)), as_float(static_cast<float>(exact)) {
    // NaN sends every element on to the wide type, where the constant is whole.
    if (!__builtin_isnormal(as_double) && as_double != exact) as_double = not_a_number;
  }

  template <class T>
  [[nodiscard]] FL_INLINE T as() const {
    if constexpr (std::is_same_v<T, float>) {
      return as_float;
    } else if constexpr (std::is_same_v<T, double>) {
      return as_double;
    } else {
      return wide;
    }
  }

  Extended wide = 0;
  double as_double = 0;
  float as_float = 0;
};

template <class T>
struct Scalar {
  using Element = T;
  static constexpr size_t size = 1;

  struct Mask {
    bool set;
    FL_INLINE explicit operator bool() const { return set; }
    FL_INLINE friend Mask operator&(Mask a, Mask b) { return {a.set && b.set}; }
    FL_INLINE friend Mask operator|(Mask a, Mask b) { return {a.set || b.set}; }
  };

  T number;

  Scalar() = default;
  FL_INLINE Scalar(T x) : number(x) {}
  template <class U>
    requires std::is_arithmetic_v<U>
  FL_INLINE Scalar(U x) : number(static_cast<T>(x)) {}
  FL_INLINE Scalar(const Constant& c) : number(c.as<T>()) {}

  template <class U>
  FL_INLINE static Scalar load(const U* from) {
    return *from;
  }
  FL_INLINE void store(T* to) const { *to = number; }

  FL_INLINE friend Scalar operator-(Scalar a) { return -a.number; }
  FL_INLINE friend Scalar operator+(Scalar a, Scalar b) { return a.number + b.number; }
  FL_INLINE friend Scalar operator-(Scalar a, Scalar b) { return a.number - b.number; }
  FL_INLINE friend Scalar operator*(Scalar a, Scalar b) { return a.number * b.number; }
  FL_INLINE friend Scalar operator/(Scalar a, Scalar b) { return a.number / b.number; }
  FL_INLINE friend Mask operator<(Scalar a, Scalar b) { return {a.number < b.number}; }
  FL_INLINE friend Mask operator<=(Scalar a, Scalar b) { return {a.number <= b.number}; }
  FL_INLINE friend Mask operator>(Scalar a, Scalar b) { return {a.number > b.number}; }
  FL_INLINE friend Mask operator>=(Scalar a, Scalar b) { return {a.number >= b.number}; }
  FL_INLINE friend Mask operator==(Scalar a, Scalar b) { return {a.number == b.number}; }
  FL_INLINE friend Mask operator!=(Scalar a, Scalar b) { return {a.number != b.number}; }
  FL_INLINE friend Scalar select(Mask m, Scalar a, Scalar b) { return m.set ? a : b; }
  FL_INLINE friend Scalar min(Scalar a, Scalar b) { return select(b < a, b, a); }
  FL_INLINE friend Scalar max(Scalar a, Scalar b) { return select(b > a, b, a); }
  FL_INLINE friend Scalar fma(Scalar a, Scalar b, Scalar c) { return a * b + c; }
  FL_INLINE friend Scalar fnma(Scalar a, Scalar b, Scalar c) { return c - a * b; }
  FL_INLINE friend Scalar abs(Scalar a) {
    if constexpr (std::is_same_v<T, double>) {
      return __builtin_fabs(a.number);
    } else {
      return abs(a.number);
    }
  }
  FL_INLINE friend Scalar times_sign(Scalar a, Scalar b) { return select(b < 0, -a, a); }
  FL_INLINE friend Scalar sqrt(Scalar a) {
    if constexpr (std::is_same_v<T, double>) {
      return __builtin_sqrt(a.number);
    } else {
      return sqrt(a.number);
    }
  }
};

// The last resort for an element: its exponent range holds any intermediate of float64 inputs.
using Wide = Scalar<Extended>;

FL_INLINE double to_double(Wide x) { return static_cast<double>(x.number); }

template <class V>
constexpr bool is_single = std::is_same_v<typename V::Element, float>;

}  // namespace fusedloss
