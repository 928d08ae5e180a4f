#include "runtime/labels.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <mutex>
#include <span>
#include <stdexcept>
#include <utility>

#include "platform/threads.hpp"

namespace fusedloss {
namespace {

constexpr Code unknown = -1;
constexpr size_t block_size = 1024;
constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;

template <class Word>
uint64_t read(const char* at) {
  Word word;
  std::memcpy(&word, at, sizeof(word));
  return word;
}

// Labels are often evenly spaced, and one multiplication leaves some spacings in clumps.
uint64_t mix(uint64_t bits) {
  bits *= golden_ratio;
  return (bits ^ bits >> 32) * golden_ratio;
}

// A label of one Word. Mixing is reversible, so the digest stands for it.
template <class Word>
struct WordKey {
  uint64_t digest = 0;

  static WordKey of(const char* at, size_t /*width*/) { return {mix(read<Word>(at))}; }
  [[nodiscard]] bool equals(const WordKey& other, size_t /*width*/) const {
    return digest == other.digest;
  }
};

// A label of at least one Word. Its last word may overlap the one before.
template <class Word>
struct TextKey {
  uint64_t digest = 0;
  const char* text = nullptr;

  static TextKey of(const char* at, size_t width) {
    uint64_t digest = read<Word>(at + width - sizeof(Word));
    for (size_t i = 0; i + sizeof(Word) < width; i += sizeof(Word)) {
      digest = std::rotl(digest * golden_ratio, 29) ^ read<Word>(at + i);
    }
    return {mix(digest), at};
  }
  [[nodiscard]] bool equals(const TextKey& other, size_t width) const {
    return digest == other.digest && std::memcmp(text, other.text, width) == 0;
  }
};

// Open addressing with linear probing, at most half full.
template <class Key>
class CodeTable {
 public:
  // A collision is a mispredicted branch, so the table is kept nearly empty up to `roomy` slots.
  CodeTable(size_t width, size_t roomy) : width_(width), roomy_(roomy) {
    resize(std::bit_ceil(std::clamp<size_t>(roomy / 32, 16, 8192)));
  }

  // The label's code, or else the one that `make_code` gives it.
  template <class MakeCode>
  Code find_or_add(const Key& key, const MakeCode& make_code) {
    Entry& entry = slot_of(key);
    if (entry.code != unknown) return entry.code;
    const Code code = make_code();
    entry = {key, code};
    const size_t slots = entries_.size();
    if (++used_ * (slots < roomy_ ? 32 : 2) > slots) resize(slots * 2);
    return code;
  }

  // Writes the codes of the known labels, and lists the rows of the others.
  std::span<uint32_t> find_all(const Column labels, Code* __restrict codes,
                               uint32_t* __restrict left) {
    const Entry* const entries = entries_.data();
    const int shift = shift_;
    size_t kept = 0;
    const auto try_home = [&](size_t row) {
      const Key key = Key::of(labels.at(row), labels.width);
      const Entry& entry = entries[key.digest >> shift];
      codes[row] = entry.code;
      if (!entry.key.equals(key, labels.width)) [[unlikely]] {
        left[kept++] = static_cast<uint32_t>(row);
      }
    };
    constexpr size_t step = 8;
    constexpr size_t ahead = 512;
    size_t first = 0;
    for (; first + step <= labels.size; first += step) {
      __builtin_prefetch(labels.at(first + ahead));
      __builtin_prefetch(codes + first + ahead, 1);
#pragma GCC unroll 8
      for (size_t k = 0; k < step; ++k) try_home(first + k);
    }
    for (; first < labels.size; ++first) try_home(first);

    const std::span displaced(left, std::exchange(kept, 0));
    for (const uint32_t row : displaced) {
      codes[row] = slot_of(Key::of(labels.at(row), labels.width)).code;
      if (codes[row] == unknown) left[kept++] = row;
    }
    return {left, kept};
  }

 private:
  struct Entry {
    Key key;
    Code code = unknown;
  };

  Entry& slot_of(const Key& key) {
    for (size_t slot = key.digest >> shift_;; slot = (slot + 1) & (entries_.size() - 1)) {
      Entry& entry = entries_[slot];
      if (entry.code == unknown || entry.key.equals(key, width_)) return entry;
    }
  }

  void resize(size_t slots) {
    shift_ = std::countl_zero(uint64_t{slots - 1});
    const std::vector<Entry> old = std::exchange(entries_, std::vector<Entry>(slots));
    // An empty slot holds a digest from the other half of the table, so that it never matches.
    for (size_t i = 0; i < slots; ++i) entries_[i].key.digest = uint64_t{i ^ slots / 2} << shift_;
    for (const Entry& entry : old) {
      if (entry.code != unknown) slot_of(entry.key) = entry;
    }
  }

  std::vector<Entry> entries_;
  size_t width_, roomy_, used_ = 0;
  int shift_ = 0;
};

// Each thread has a table of its own, and asks the shared one only about labels new to it.
template <class Key>
std::vector<size_t> factorise_as(const Column& labels, Code* codes) {
  std::vector<size_t> rows;
  CodeTable<Key> shared(labels.width, 0);
  std::mutex guard;
  constexpr size_t task_size = 32 * block_size;

  const auto work = [&](Tasks& tasks) {
    CodeTable<Key> own(labels.width, std::min<size_t>(labels.size / 4, 1 << 18));
    std::vector<uint32_t> room(block_size);
    const auto key_at = [&](size_t row) { return Key::of(labels.at(row), labels.width); };
    while (const auto task = tasks.next()) {
      const size_t end = std::min(labels.size, (*task + 1) * task_size);
      for (size_t start = *task * task_size; start < end; start += block_size) {
        const Column block{labels.at(start), std::min(block_size, end - start), labels.width,
                           labels.stride};
        const auto fresh = own.find_all(block, codes + start, room.data());
        if (fresh.empty()) continue;
        {
          const std::scoped_lock lock(guard);
          for (const size_t i : fresh) {
            codes[start + i] =
                shared.find_or_add(key_at(start + i), [&] { return new_code(rows, start + i); });
          }
        }
        for (const size_t i : fresh) {
          own.find_or_add(key_at(start + i), [&] { return codes[start + i]; });
        }
      }
    }
  };
  // About a nanosecond a label.
  run_tasks((labels.size + task_size - 1) / task_size, static_cast<double>(labels.size), work);
  return rows;
}

}  // namespace

Code new_code(std::vector<size_t>& rows, size_t row) {
  if (rows.size() >= std::numeric_limits<Code>::max()) throw std::length_error("too many groups");
  rows.push_back(row);
  return static_cast<Code>(rows.size() - 1);
}

std::vector<size_t> factorise(const Column& labels, Code* codes) {
  const size_t width = labels.width;
  if (width == 0) throw std::invalid_argument("labels need at least one byte");
  if (width == 8) return factorise_as<WordKey<uint64_t>>(labels, codes);
  if (width == 4) return factorise_as<WordKey<uint32_t>>(labels, codes);
  if (width == 2) return factorise_as<WordKey<uint16_t>>(labels, codes);
  if (width > 8) return factorise_as<TextKey<uint64_t>>(labels, codes);
  if (width > 4) return factorise_as<TextKey<uint32_t>>(labels, codes);
  return factorise_as<TextKey<uint8_t>>(labels, codes);
}

}  // namespace fusedloss
