// Numbers the distinct labels of a column in their sorted order, so that the codes are the same
// for any number of threads.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <stdexcept>
#include <vector>

#include "platform/buffers.hpp"
#include "runtime/text.hpp"

namespace fusedloss {

using Code = int32_t;

// A number or a time, in a form that sorts as it does.
using Word = uint64_t;

template <class T>
struct HugePageAllocator {
  using value_type = T;

  HugePageAllocator() = default;
  template <class Other>
  HugePageAllocator(const HugePageAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) {
    T* const data = std::allocator<T>().allocate(count);
    prefer_huge_pages(data, count * sizeof(T));
    return data;
  }
  void deallocate(T* data, size_t count) { std::allocator<T>().deallocate(data, count); }
  // Plain data is left unset, as in an array. Atomics still start at 0.
  template <std::copyable Item>
  void construct(Item* place) {
    new (place) Item;
  }
  bool operator==(const HugePageAllocator&) const = default;
};

// For what has an entry a label, and is read at random.
template <class T>
using ByLabel = std::vector<T, HugePageAllocator<T>>;

// Chunks of labels, which any thread may read.
template <class Label>
class LabelColumn {
 public:
  // Fills `labels` from the chunk's row `start` on.
  using Reader = std::function<void(size_t start, std::span<Label> labels)>;

  template <class Read>
  void add_chunk(size_t rows, Read reader) {
    if (rows == 0) return;
    readers_.emplace_back(std::move(reader));
    starts_.push_back(size() + rows);
  }

  [[nodiscard]] size_t size() const { return starts_.back(); }

  void read(size_t start, std::span<Label> labels) const {
    auto chunk =
        static_cast<size_t>(std::ranges::upper_bound(starts_, start) - starts_.begin()) - 1;
    for (; !labels.empty(); start = starts_[++chunk]) {
      const size_t count = std::min(labels.size(), starts_[chunk + 1] - start);
      readers_[chunk](start - starts_[chunk], labels.first(count));
      labels = labels.subspan(count);
    }
  }

 private:
  std::vector<Reader> readers_;
  std::vector<size_t> starts_{0};
};

// These write each row's code, and return each code's label.
ByLabel<Word> factorise(const LabelColumn<Word>& column, Code* codes);
ByLabel<Text> factorise(const LabelColumn<Text>& column, Code* codes);

// The same for two columns of codes, of which it overwrites the first. A pair's label is
// first · `second_count` + second.
ByLabel<Word> factorise_pairs(std::span<Code> first, size_t first_count, const Code* second,
                              size_t second_count);

// Replaces each code by its entry in `by_code`.
void recode(std::span<Code> codes, std::span<const Code> by_code);

// Writes the first row of each code, or -1. Other codes are ignored.
void find_first_rows(std::span<const Code> codes, std::span<int64_t> rows);

// The code after `count` others.
inline Code next_code(size_t count) {
  if (count >= std::numeric_limits<Code>::max()) throw std::length_error("too many groups");
  return static_cast<Code>(count);
}

}  // namespace fusedloss
