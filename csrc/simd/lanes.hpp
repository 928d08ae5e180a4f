// Vectors of float64 as the rows of a small matrix: partial loads, transposes and sums across.
#pragma once

#include <utility>

#include "simd/pack.hpp"

namespace fusedloss {
namespace {

using Doubles = Pack<double, 1>;
constexpr size_t lanes = Doubles::size;

// The first `count` elements, where 0 < count < lanes, and then zeros. It reads no others.
template <class T>
FL_INLINE Doubles load_first(const T* from, [[maybe_unused]] size_t count) {
#if defined(__AVX512F__)
  const auto mask = static_cast<__mmask8>((1U << count) - 1);
  if constexpr (sizeof(T) == 4) {
    return Batch<double>(_mm512_maskz_cvtps_pd(mask, _mm256_maskz_loadu_ps(mask, from)));
  } else {
    return Batch<double>(_mm512_maskz_loadu_pd(mask, from));
  }
#elif defined(__AVX2__)
  const __m128i mask =
      _mm_cmpgt_epi32(_mm_set1_epi32(static_cast<int>(count)), _mm_setr_epi32(0, 1, 2, 3));
  if constexpr (sizeof(T) == 4) {
    return Batch<double>(_mm256_cvtps_pd(_mm_maskload_ps(from, mask)));
  } else {
    return Batch<double>(_mm256_maskload_pd(from, _mm256_cvtepi32_epi64(mask)));
  }
#else
  return Batch<double>(Batch<double>::register_type{static_cast<double>(*from), 0.0});
#endif
}

// Trades a's lanes whose number has this bit for b's lanes whose number lacks it.
template <size_t Bit, class V, size_t... Lane>
FL_INLINE void trade(V& a, V& b, std::index_sequence<Lane...> /*lanes*/) {
  const auto x = a.lanes.data;
  const auto y = b.lanes.data;
  a.lanes.data =
      __builtin_shufflevector(x, y, ((Lane & Bit) != 0 ? V::size + Lane - Bit : Lane)...);
  b.lanes.data =
      __builtin_shufflevector(x, y, ((Lane & Bit) != 0 ? V::size + Lane : Lane + Bit)...);
}

// Of as many vectors as each has lanes, in either precision and in place.
template <size_t Bit = 1, class V>
FL_INLINE void transpose(V* square) {
  if constexpr (Bit < V::size) {
#pragma GCC unroll 16
    for (size_t i = 0; i < V::size; ++i) {
      if ((i & Bit) == 0)
        trade<Bit>(square[i], square[i + Bit], std::make_index_sequence<V::size>{});
    }
    transpose<2 * Bit>(square);
  }
}

// Lane i of the result is the sum of the lanes of vector i.
template <size_t Count = lanes>
FL_INLINE Doubles sum_each(const Doubles* vectors) {
  if constexpr (Count == 1) {
    return *vectors;
  } else {
    Doubles low = sum_each<Count / 2>(vectors);
    Doubles high = sum_each<Count / 2>(vectors + Count / 2);
    trade<Count / 2>(low, high, std::make_index_sequence<lanes>{});
    return low + high;
  }
}

}  // namespace
}  // namespace fusedloss
