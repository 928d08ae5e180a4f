// Moves elements between users' arrays and contiguous scratch.
#pragma once

#include <cstring>

#include "kernels/table.hpp"
#include "simd/pack.hpp"

namespace fusedloss {
namespace {

// With fewer lanes a shuffle moves too few elements to pay.
template <class T>
constexpr bool has_cheap_shuffles = sizeof(T) * 8 <= sizeof(Batch<float>);

struct Boolean {
  uint8_t byte;
  FL_INLINE explicit operator float() const { return byte != 0 ? 1.0F : 0.0F; }
};

struct BrainFloat {
  uint16_t bits;
  FL_INLINE explicit operator float() const {
    return __builtin_bit_cast(float, uint32_t{bits} << 16U);
  }
};

struct HalfFloat {
  uint16_t bits;
  FL_INLINE explicit operator float() const {
    constexpr uint32_t rebias = (127U - 15U) << 23U;
    const uint32_t size = bits & 0x7fffU;
    const uint32_t normal = (size << 13U) + (size >= 0x7c00U ? 2 * rebias : rebias);
    const float subnormal = static_cast<float>(static_cast<int32_t>(size)) * 0x1p-24F;
    const uint32_t magnitude = size < 0x400U ? __builtin_bit_cast(uint32_t, subnormal) : normal;
    return __builtin_bit_cast(float, magnitude | ((bits & 0x8000U) << 16U));
  }
};

template <class Source, bool Swapped, class T>
FL_INLINE T read_one(const char* from) {
  Source element;
  if constexpr (!Swapped || sizeof(Source) == 1) {
    std::memcpy(&element, from, sizeof element);
  } else if constexpr (sizeof(Source) > sizeof(uint64_t)) {
    char bytes[sizeof element];
    for (size_t i = 0; i < sizeof element; ++i) bytes[i] = from[sizeof element - 1 - i];
    std::memcpy(&element, bytes, sizeof element);
  } else {
    using Word = std::conditional_t<sizeof(Source) == 4, uint32_t, uint64_t>;
    std::conditional_t<sizeof(Source) == 2, uint16_t, Word> bits;
    std::memcpy(&bits, from, sizeof bits);
    if constexpr (sizeof bits == 2) bits = __builtin_bswap16(bits);
    if constexpr (sizeof bits == 4) bits = __builtin_bswap32(bits);
    if constexpr (sizeof bits == 8) bits = __builtin_bswap64(bits);
    element = __builtin_bit_cast(Source, bits);
  }
  if constexpr (std::is_class_v<Source>) {
    return static_cast<float>(element);
  } else {
    return static_cast<T>(element);
  }
}

// An int64 as float64, for sets that can't convert a vector of them. Each half goes into the digits
// of a power of 2, so that only the last addition rounds.
FL_INLINE double from_halves(uint64_t bits) {
  const auto in_digits_of = [](double power, uint64_t half) {
    return __builtin_bit_cast(double, __builtin_bit_cast(uint64_t, power) | half);
  };
  const double high = in_digits_of(0x1p84, (bits >> 32U) ^ 0x80000000U);
  return (high - (0x1p84 + 0x1p63 + 0x1p52)) + in_digits_of(0x1p52, bits & 0xffffffffU);
}

template <class Source, bool Swapped, class T>
void read(const char* __restrict from, ptrdiff_t stride, T* __restrict to, size_t step,
          size_t size) {
  size_t i = 0;
  if (stride == sizeof(Source) && step == 1) {
#ifdef FL_HAS_HALF_LOADS
    if constexpr (std::is_same_v<Source, HalfFloat> && !Swapped) {
      for (constexpr size_t lanes = Batch<float>::size; i + lanes <= size; i += lanes) {
        float widened[lanes];
        load_halves(from + i * sizeof(Source)).store_unaligned(widened);
        Pack<T, sizeof(T) / sizeof(float)>::load(widened).store(to + i);
      }
    }
#endif
#if defined(__x86_64__) && !defined(__AVX512F__)
    if constexpr (std::is_same_v<Source, int64_t> && sizeof(T) == 8 && !Swapped) {
      for (; i < size; ++i) {
        int64_t whole = 0;
        std::memcpy(&whole, from + i * sizeof whole, sizeof whole);
        to[i] = from_halves(static_cast<uint64_t>(whole));
      }
    }
#endif
    for (; i < size; ++i) to[i] = read_one<Source, Swapped, T>(from + i * sizeof(Source));
    return;
  }
  if constexpr (std::is_floating_point_v<Source> && sizeof(Source) <= sizeof(T) && !Swapped &&
                has_cheap_shuffles<Source>) {
    // When several elements share a vector, one load and one shuffle gather them.
    using Lanes = Batch<Source>;
    const size_t gap = static_cast<size_t>(stride) / sizeof(Source);
    if (stride > 0 && stride % sizeof(Source) == 0 && step == 1 && gap <= Lanes::size / 3) {
      Bits<Source> picks[Lanes::size];
      for (size_t k = 0; k < Lanes::size; ++k) picks[k] = (k * gap) % Lanes::size;
      const auto order = Batch<Bits<Source>>::load_unaligned(picks);
      for (const size_t found = (Lanes::size - 1) / gap + 1; i + Lanes::size < size; i += found) {
        Source lanes[Lanes::size];
        std::memcpy(lanes, from + i * gap * sizeof(Source), sizeof lanes);
        xsimd::swizzle(Lanes::load_unaligned(lanes), order).store_unaligned(lanes);
        Pack<T, sizeof(T) / sizeof(Source)>::load(lanes).store(to + i);
      }
    }
  }
  if (-stride == sizeof(Source) && step == 1) {
    const char* const last = from - (size - 1) * sizeof(Source);
    for (; i < size; ++i)
      to[size - 1 - i] = read_one<Source, Swapped, T>(last + i * sizeof(Source));
  }
#pragma GCC unroll 4
  for (; i < size; ++i) {
    to[i * step] = read_one<Source, Swapped, T>(from + static_cast<ptrdiff_t>(i) * stride);
  }
}

template <class Target, class T>
FL_INLINE void write_one(T number, char* to) {
  const auto element = static_cast<Target>(number);
  std::memcpy(to, &element, sizeof element);
}

template <class T, class Target>
void write(const T* __restrict from, char* __restrict to, ptrdiff_t stride, size_t size,
           bool stream) {
  if (stride != sizeof(Target)) {
    for (size_t i = 0; i < size; ++i)
      write_one<Target>(from[i], to + static_cast<ptrdiff_t>(i) * stride);
    return;
  }
  size_t i = 0;
  if (stream && reinterpret_cast<uintptr_t>(to) % cache_line == 0) {
    for (constexpr size_t lanes = Batch<Target>::size; i + lanes <= size; i += lanes) {
      Target rounded[lanes];
      for (size_t k = 0; k < lanes; ++k) rounded[k] = static_cast<Target>(from[i + k]);
      Pack<Target, 1>::load(rounded).stream(reinterpret_cast<Target*>(to) + i);
    }
  }
  for (; i < size; ++i) write_one<Target>(from[i], to + i * sizeof(Target));
}

// May read and write up to a vector past the ends.
template <class T>
void repeat_each(const T* from, size_t size, size_t times, T* to) {
  constexpr size_t lanes = Batch<T>::size;
  if constexpr (has_cheap_shuffles<T>) {
    if (times <= lanes / 2) {
      Bits<T> picks[lanes];
      for (size_t k = 0, source = 0; k < lanes; ++k) {
        if (k == (source + 1) * times) ++source;
        picks[k] = static_cast<Bits<T>>(source);
      }
      const auto order = Batch<Bits<T>>::load_unaligned(picks);
      for (size_t i = 0; i < size; i += lanes / times) {
        xsimd::swizzle(Batch<T>::load_unaligned(from + i), order).store_unaligned(to + i * times);
      }
      return;
    }
  }
  for (size_t i = 0; i < size; ++i) {
    const Batch<T> copies = from[i];
    for (size_t k = 0; k < times; k += lanes) copies.store_unaligned(to + i * times + k);
  }
}

}  // namespace
}  // namespace fusedloss
