// A string or bytes as a label, in 16 bytes.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <stdexcept>

#include "platform/compiler.hpp"

namespace fusedloss {

static_assert(std::endian::native == std::endian::little);

// Item `index` of memory that needn't be aligned.
template <class T>
FL_INLINE T unaligned(const void* data, size_t index = 0) {
  T value;
  std::memcpy(static_cast<void*>(&value), static_cast<const char*>(data) + index * sizeof(T),
              sizeof(T));
  return value;
}

// Characters of 1, 2 or 4 bytes each. Equal texts must have equal widths. A short text is held
// here, padded with zeros, and a long one stays in its owner's memory.
class Text {
 public:
  static constexpr size_t most_held = 12;

  FL_INLINE static Text of(const char* data, size_t bytes, size_t width = 1) {
    if (bytes > most_held) return apart(data, bytes, width);
    const auto four = [&](size_t at) -> uint64_t { return unaligned<uint32_t>(data + at); };
    if (bytes < 4) {
      const auto one = [&](size_t at) { return uint64_t{unaligned<uint8_t>(data + at)} << 8 * at; };
      return {bytes, width, bytes == 0 ? 0 : one(0) | one(bytes / 2) | one(bytes - 1), 0};
    }
    // Overlapping reads cover these lengths with no branch.
    const size_t middle = std::min<size_t>(bytes, 8);
    const uint64_t second = four(middle - 4) >> 8 * (8 - middle);
    const uint64_t third = four(bytes - 4) >> 8 * (4 + middle - bytes);
    return {bytes, width, four(0), second | third << 32};
  }

  // The same, and quicker, where `most_held` bytes can be read whatever the length.
  FL_INLINE static Text of_padded(const char* data, size_t bytes) {
    if (bytes > most_held) return apart(data, bytes, 1);
    static constexpr std::array<uint32_t, 6> ones_then_zeros{~0U, ~0U, ~0U};
    const char* const mask =
        reinterpret_cast<const char*>(ones_then_zeros.data()) + most_held - bytes;
    return {bytes, 1, unaligned<uint32_t>(data) & unaligned<uint32_t>(mask),
            unaligned<uint64_t>(data + 4) & unaligned<uint64_t>(mask + 4)};
  }

  Text() = default;

  [[nodiscard]] size_t bytes() const { return head_ & most_bytes; }
  [[nodiscard]] size_t width() const { return size_t{1} << log_width(); }
  [[nodiscard]] size_t length() const { return bytes() >> log_width(); }
  [[nodiscard]] bool lies_apart() const { return bytes() > most_held; }
  [[nodiscard]] const char* data() const {
    return lies_apart() ? reinterpret_cast<const char*>(tail_)
                        : reinterpret_cast<const char*>(this) + 4;
  }

  void prefetch() const {
    if (!lies_apart()) return;
    __builtin_prefetch(data());
    __builtin_prefetch(data() + bytes() - 1);
  }

  FL_INLINE bool operator==(const Text& other) const {
    const bool identical = ((head_ ^ other.head_) | (tail_ ^ other.tail_)) == 0;
    if (!lies_apart()) return identical;
    if (identical || head_ != other.head_) return identical;
    uint64_t difference = 0;
    for_each_pair([&](size_t a, size_t b) {
      difference |= (word(a) ^ other.word(a)) | (word(b) ^ other.word(b));
    });
    return difference == 0;
  }

  // Equal for equal texts. Its bits need mixing.
  [[nodiscard]] FL_INLINE uint64_t folded() const {
    if (!lies_apart()) return fold(head_, tail_, 0);
    uint64_t state = head_;
    for_each_pair([&](size_t a, size_t b) { state = fold(word(a), word(b), state); });
    return state;
  }

 private:
  static constexpr size_t most_bytes = (size_t{1} << 30) - 1;

  Text(size_t bytes, size_t width, uint64_t first_four, uint64_t tail)
      : head_(bytes | width / 2 << 30 | first_four << 32), tail_(tail) {}

  FL_INLINE static Text apart(const char* data, size_t bytes, size_t width) {
    if (bytes > most_bytes) throw std::length_error("a label must be smaller than 1 GiB");
    return {bytes, width, 0, reinterpret_cast<uintptr_t>(data)};
  }

  // The constants are no valid UTF-8, so that text doesn't make a factor 0.
  FL_INLINE static uint64_t fold(uint64_t a, uint64_t b, uint64_t state) {
    const auto product =
        static_cast<__uint128_t>(a ^ 0xc1f651c67c62c6e1) * (b ^ 0xf53a9d2bc0e7845d);
    return (static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64)) +
           state * 0x2545f4914f6cdd1d;
  }

  [[nodiscard]] size_t log_width() const { return head_ >> 30 & 3; }
  [[nodiscard]] FL_INLINE uint64_t word(size_t offset) const {
    return unaligned<uint64_t>(reinterpret_cast<const char*>(tail_) + offset);
  }

  // The offsets of pairs of words that cover a long text. The last pair overlaps the others.
  template <class Visit>
  FL_INLINE void for_each_pair(const Visit& visit) const {
    const size_t last = std::max<size_t>(bytes(), 16) - 16;
    for (size_t offset = 0; offset < last; offset += 16) visit(offset, offset + 8);
    visit(last, bytes() - 8);
  }

  // The size and the width, and then either the text, or 4 zeros and its address.
  uint64_t head_, tail_;
};

}  // namespace fusedloss
