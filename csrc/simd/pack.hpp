// Several vectors that advance in lock step, which hides the latency of long formulas.
#pragma once

#include "simd/native.hpp"

namespace fusedloss {
namespace {

// A Pack of K vectors is two halves, down to one. Unlike a loop over an array, that dissolves into
// registers as soon as it is inlined, which keeps the build short.
template <class T, int K>
struct Pack;

template <class T>
struct Pack<T, 1> {
  using Element = T;
  static constexpr size_t size = Batch<T>::size;

  struct Mask {
    typename Batch<T>::batch_bool_type lanes;
    FL_INLINE friend Mask operator&(const Mask& a, const Mask& b) { return {a.lanes & b.lanes}; }
    FL_INLINE friend Mask operator|(const Mask& a, const Mask& b) { return {a.lanes | b.lanes}; }
  };

  Batch<T> lanes;

  Pack() = default;
  // Copying by register keeps GCC from moving structs of Packs through memory as plain bytes.
  FL_INLINE Pack(const Pack& other) : lanes(other.lanes.data) {}
  FL_INLINE Pack& operator=(const Pack& other) {  // NOLINT(*-self-assignment): it is harmless.
    lanes.data = other.lanes.data;
    return *this;
  }
  FL_INLINE Pack(const Batch<T>& x) : lanes(x.data) {}
  FL_INLINE Pack(double x) : lanes(static_cast<T>(x)) {}
  FL_INLINE Pack(const Constant& c) : lanes(c.as<T>()) {}

  template <class U>
  FL_INLINE static Pack load(const U* from) {
    if constexpr (std::is_same_v<T, U>) {
      return Batch<T>::load_unaligned(from);
    } else {
      return load_widened(from);
    }
  }
  FL_INLINE void store(T* to) const { lanes.store_unaligned(to); }
  FL_INLINE void stream(T* to) const { stream_batch(to, lanes); }
  [[nodiscard]] FL_INLINE Pack folded() const { return *this; }

#define FL_BINARY(Result, name, call) \
  FL_INLINE friend Result name(const Pack& a, const Pack& b) { return {call(a.lanes, b.lanes)}; }
  FL_BINARY(Pack, operator+, xsimd::add)
  FL_BINARY(Pack, operator-, xsimd::sub)
  FL_BINARY(Pack, operator*, xsimd::mul)
  FL_BINARY(Pack, operator/, xsimd::div)
  FL_BINARY(Pack, min, xsimd::min)
  FL_BINARY(Pack, max, xsimd::max)
  FL_BINARY(Mask, operator<, xsimd::lt)
  FL_BINARY(Mask, operator<=, xsimd::le)
  FL_BINARY(Mask, operator>, xsimd::gt)
  FL_BINARY(Mask, operator>=, xsimd::ge)
  FL_BINARY(Mask, operator==, xsimd::eq)
  FL_BINARY(Mask, operator!=, xsimd::neq)
#undef FL_BINARY

  FL_INLINE friend Pack operator-(const Pack& a) { return -a.lanes; }
  FL_INLINE friend Pack abs(const Pack& a) { return xsimd::abs(a.lanes); }
  FL_INLINE friend Pack sqrt(const Pack& a) { return xsimd::sqrt(a.lanes); }
  FL_INLINE friend Pack times_sign(const Pack& a, const Pack& b) {
    return from_bits<T>(bits_of<T>(a.lanes) ^
                        (bits_of<T>(b.lanes) & std::bit_cast<Bits<T>>(T{-0.0})));
  }
  FL_INLINE friend Pack fma(const Pack& a, const Pack& b, const Pack& c) {
    return xsimd::fma(a.lanes, b.lanes, c.lanes);
  }
  FL_INLINE friend Pack fnma(const Pack& a, const Pack& b, const Pack& c) {
    return xsimd::fnma(a.lanes, b.lanes, c.lanes);
  }
  FL_INLINE friend Pack select(const Mask& m, const Pack& a, const Pack& b) {
    return xsimd::select(m.lanes, a.lanes, b.lanes);
  }
  // Moves the lowest bits of the mantissa into the exponent.
  FL_INLINE friend Pack as_exponent(const Pack& a) {
    return from_bits<T>(bits_of<T>(a.lanes) << mantissa_bits<T>);
  }
  FL_INLINE friend void split(const Pack& x, Pack& mantissa, Pack& exponent) {
    split_batch(x.lanes, mantissa.lanes, exponent.lanes);
  }
#ifdef FL_HAS_TABLES
  FL_INLINE friend Pack scale_by_table(const Pack& rest, const Pack& index, const Pack& n) {
    return scale_batch(rest.lanes, index.lanes, n.lanes);
  }
#endif
};

template <class T, int K>
struct Pack {
  using Element = T;
  using Half = Pack<T, K / 2>;
  static constexpr size_t size = 2 * Half::size;

  struct Mask {
    typename Half::Mask low, high;
    FL_INLINE friend Mask operator&(const Mask& a, const Mask& b) {
      return {a.low & b.low, a.high & b.high};
    }
    FL_INLINE friend Mask operator|(const Mask& a, const Mask& b) {
      return {a.low | b.low, a.high | b.high};
    }
  };

  Half low, high;

  Pack() = default;
  FL_INLINE Pack(const Pack&) = default;
  FL_INLINE Pack& operator=(const Pack&) = default;
  FL_INLINE Pack(const Half& first, const Half& second) : low(first), high(second) {}
  FL_INLINE Pack(double x) : low(x), high(x) {}
  FL_INLINE Pack(const Constant& c) : low(c), high(c) {}

  template <class U>
  FL_INLINE static Pack load(const U* from) {
    return {Half::load(from), Half::load(from + Half::size)};
  }
  FL_INLINE void store(T* to) const {
    low.store(to);
    high.store(to + Half::size);
  }
  FL_INLINE void stream(T* to) const {
    low.stream(to);
    high.stream(to + Half::size);
  }
  // The pairwise sum of the vectors.
  [[nodiscard]] FL_INLINE Pack<T, 1> folded() const { return (low + high).folded(); }

#define FL_OPERATOR(Result, op)                                       \
  FL_INLINE friend Result operator op(const Pack& a, const Pack& b) { \
    return {a.low op b.low, a.high op b.high};                        \
  }
  FL_OPERATOR(Pack, +)
  FL_OPERATOR(Pack, -)
  FL_OPERATOR(Pack, *)
  FL_OPERATOR(Pack, /)
  FL_OPERATOR(Mask, <)
  FL_OPERATOR(Mask, <=)
  FL_OPERATOR(Mask, >)
  FL_OPERATOR(Mask, >=)
  FL_OPERATOR(Mask, ==)
  FL_OPERATOR(Mask, !=)
#undef FL_OPERATOR

  FL_INLINE friend Pack operator-(const Pack& a) { return {-a.low, -a.high}; }
  FL_INLINE friend Pack abs(const Pack& a) { return {abs(a.low), abs(a.high)}; }
  FL_INLINE friend Pack sqrt(const Pack& a) { return {sqrt(a.low), sqrt(a.high)}; }
  FL_INLINE friend Pack as_exponent(const Pack& a) {
    return {as_exponent(a.low), as_exponent(a.high)};
  }
  // Instruction sets disagree on what min and max make of NaN: a formula must not rely on them.
  FL_INLINE friend Pack min(const Pack& a, const Pack& b) {
    return {min(a.low, b.low), min(a.high, b.high)};
  }
  FL_INLINE friend Pack max(const Pack& a, const Pack& b) {
    return {max(a.low, b.low), max(a.high, b.high)};
  }
  // a, negated where b is negative.
  FL_INLINE friend Pack times_sign(const Pack& a, const Pack& b) {
    return {times_sign(a.low, b.low), times_sign(a.high, b.high)};
  }
  // a·b + c and c − a·b. SSE2 rounds the product, so a formula must not rely on fusing.
  FL_INLINE friend Pack fma(const Pack& a, const Pack& b, const Pack& c) {
    return {fma(a.low, b.low, c.low), fma(a.high, b.high, c.high)};
  }
  FL_INLINE friend Pack fnma(const Pack& a, const Pack& b, const Pack& c) {
    return {fnma(a.low, b.low, c.low), fnma(a.high, b.high, c.high)};
  }
  FL_INLINE friend Pack select(const Mask& m, const Pack& a, const Pack& b) {
    return {select(m.low, a.low, b.low), select(m.high, a.high, b.high)};
  }
  FL_INLINE friend void split(const Pack& x, Pack& mantissa, Pack& exponent) {
    split(x.low, mantissa.low, exponent.low);
    split(x.high, mantissa.high, exponent.high);
  }
#ifdef FL_HAS_TABLES
  FL_INLINE friend Pack scale_by_table(const Pack& rest, const Pack& index, const Pack& n) {
    return {scale_by_table(rest.low, index.low, n.low),
            scale_by_table(rest.high, index.high, n.high)};
  }
#endif
};

}  // namespace
}  // namespace fusedloss
