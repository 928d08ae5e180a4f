// The instruction set of this translation unit, and the few instructions that xsimd lacks.
#pragma once

// GCC 12 takes the "undefined" vectors inside its own AVX-512 intrinsics for a mistake.
#if defined(__AVX512F__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop
#endif

#ifdef __aarch64__
#include "simd/neon_overloads.hpp"
#endif

#include <bit>
#include <cstdint>
#include <xsimd/xsimd.hpp>

#include "simd/coefficients.hpp"
#include "simd/scalar.hpp"

namespace fusedloss {
namespace {

template <class T>
using Batch = xsimd::batch<T, xsimd::default_arch>;

template <class T>
using Bits = xsimd::as_unsigned_integer_t<T>;

// A vector's bits, in the compiler's own vector type, which has every integer operator.
template <class T>
struct BitVector {
  using Type [[gnu::vector_size(sizeof(Batch<T>))]] = Bits<T>;
};

template <class T>
FL_INLINE auto bits_of(const Batch<T>& x) {
  return reinterpret_cast<typename BitVector<T>::Type>(x.data);
}

template <class T>
FL_INLINE Batch<T> from_bits(typename BitVector<T>::Type bits) {
  return reinterpret_cast<typename Batch<T>::register_type>(bits);
}

// Writes past the cache. `to` is aligned.
template <class T>
FL_INLINE void stream_batch(T* to, Batch<T> x) {
#if defined(__AVX512F__)
  _mm512_stream_si512(reinterpret_cast<__m512i*>(to), xsimd::bitwise_cast<int>(x));
#elif defined(__AVX2__)
  _mm256_stream_si256(reinterpret_cast<__m256i*>(to), xsimd::bitwise_cast<int>(x));
#elif defined(__SSE2__)
  _mm_stream_si128(reinterpret_cast<__m128i*>(to), xsimd::bitwise_cast<int>(x));
#else
  x.store_aligned(to);
#endif
}

FL_INLINE Batch<double> load_widened(const float* from) {
#if defined(__AVX512F__)
  return _mm512_cvtps_pd(_mm256_loadu_ps(from));
#elif defined(__AVX2__)
  return _mm256_cvtps_pd(_mm_loadu_ps(from));
#elif defined(__SSE2__)
  return _mm_cvtps_pd(_mm_castsi128_ps(_mm_loadu_si64(from)));
#else
  return vcvt_f64_f32(vld1_f32(from));
#endif
}

#if defined(__F16C__) || defined(__aarch64__)
#define FL_HAS_HALF_LOADS
FL_INLINE Batch<float> load_halves(const char* from) {
#if defined(__AVX512F__)
  return _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
#elif defined(__F16C__)
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#else
  return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(reinterpret_cast<const uint8_t*>(from))));
#endif
}
#endif

#ifdef __AVX512F__
#define FL_HAS_TABLES
// (1 + rest)·2^n, where n is a multiple of 1/16 and the lowest bits of `index` are its sixteenths.
template <class T>
FL_INLINE Batch<T> scale_batch(Batch<T> rest, Batch<T> index, Batch<T> n) {
  const T* const table = coefficients::exp_steps<T>;
  const auto picks = reinterpret_cast<__m512i>(index.data);
  if constexpr (sizeof(T) == 4) {
    const __m512 step = _mm512_permutexvar_ps(picks, _mm512_loadu_ps(table));
    return _mm512_scalef_ps(_mm512_fmadd_ps(step, rest, step), n);
  } else {
    const __m512d step =
        _mm512_permutex2var_pd(_mm512_loadu_pd(table), picks, _mm512_loadu_pd(table + 8));
    return _mm512_scalef_pd(_mm512_fmadd_pd(step, rest, step), n);
  }
}
#endif

template <class T>
constexpr int mantissa_bits = std::numeric_limits<T>::digits - 1;

// x = mantissa·2^exponent with the mantissa in [√½, √2). NaN for 0, inf and NaN, and perhaps for
// subnormal numbers; anything for negative ones.
template <class T>
FL_INLINE void split_batch(Batch<T> x, Batch<T>& mantissa, Batch<T>& exponent) {
  constexpr T root_half = static_cast<T>(0.7071067811865476);
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) {
    exponent = _mm512_getexp_ps(x * (2 * root_half));
    mantissa = _mm512_scalef_ps(x, -exponent);
  } else {
    exponent = _mm512_getexp_pd(x * (2 * root_half));
    mantissa = _mm512_scalef_pd(x, -exponent);
  }
#else
  constexpr auto root_half_bits = std::bit_cast<Bits<T> >(root_half);
  constexpr Bits<T> carry = std::bit_cast<Bits<T> >(T{1}) - root_half_bits;
  constexpr Bits<T> unit = Bits<T>{1} << mantissa_bits<T>;
  constexpr auto whole = static_cast<T>(unit);
  constexpr auto whole_bits = std::bit_cast<Bits<T> >(whole);
  constexpr T smallest = std::numeric_limits<T>::min();
  const auto bits = bits_of<T>(x) + carry;
  mantissa = from_bits<T>((bits & (unit - 1)) + root_half_bits);
  exponent = from_bits<T>((bits >> mantissa_bits<T>) | whole_bits) -
             (whole + (std::numeric_limits<T>::max_exponent - 1));
  const auto ordinary = (x >= smallest) & (x < static_cast<T>(infinity));
  // All ones is a NaN.
  exponent = from_bits<T>(bits_of<T>(exponent) | ~reinterpret_cast<decltype(bits)>(ordinary.data));
#endif
}

}  // namespace
}  // namespace fusedloss
