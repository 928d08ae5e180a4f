// A hash table from labels to codes, which threads share.
#pragma once

#include <atomic>
#include <bit>
#include <mutex>

#include "runtime/labels.hpp"

namespace fusedloss {

constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;

// Labels are often evenly spaced, and one multiplication leaves some spacings in clumps.
FL_INLINE uint64_t digest_of(Word label) {
  const uint64_t bits = label * golden_ratio;
  return (bits ^ bits >> 32) * golden_ratio;
}

FL_INLINE uint64_t digest_of(const Text& label) { return label.folded() * golden_ratio; }

// Threads look labels up without a lock, and take one to add those that they missed. A table that
// is full is replaced by a larger copy. Whoever still reads the old one only misses more.
template <class Label>
class LabelTable {
 public:
  static constexpr Code unknown = -1;

  // Open addressing with linear probing. A slot holds 1 more than a code, and fills the bits above
  // that from the label's digest.
  struct Version {
    ByLabel<std::atomic<uint32_t>> slots;
    ByLabel<Label> labels;  // By code. It never outgrows its first allocation.

    Version(size_t slot_count, size_t room) : slots(slot_count) { labels.reserve(room); }
  };

  class View {
   public:
    View() = default;
    explicit View(Version& version)
        : slots_(version.slots.data()),
          labels_(version.labels.data()),
          last_(static_cast<uint32_t>(version.slots.size() - 1)),
          shift_(std::countl_zero(uint64_t{last_})) {}

    [[nodiscard]] Code find(const Label& label, uint64_t digest) const {
      for (size_t place = digest >> shift_;; place = (place + 1) & last_) {
        const uint32_t slot = slots_[place].load(std::memory_order_acquire);
        if (slot == 0) return unknown;
        const uint32_t code = (slot ^ tag(digest)) - 1;
        if (code < last_ && labels_[code] == label) return static_cast<Code>(code);
      }
    }

    // The code that `find` would probably give, or 0, from a few slots and with no branch.
    template <size_t window>
    [[nodiscard]] FL_INLINE Code guess(uint64_t digest) const {
      uint32_t code = ~0U;
      for (size_t i = 0; i < window; ++i) {
        const size_t place = i == 0 ? digest >> shift_ : ((digest >> shift_) + i) & last_;
        code = std::min(code, (slots_[place].load(std::memory_order_acquire) ^ tag(digest)) - 1);
      }
      return static_cast<Code>(code & (0U - static_cast<uint32_t>(code < last_)));
    }

    [[nodiscard]] const Label& label_of(Code code) const { return labels_[code]; }
    [[nodiscard]] bool is_large() const { return last_ >= roomy_slots - 1; }
    void prefetch_slot(uint64_t digest) const { __builtin_prefetch(slots_ + (digest >> shift_)); }

    void put(uint64_t digest, size_t code) const {
      size_t place = digest >> shift_;
      while (slots_[place].load(std::memory_order_relaxed) != 0) place = (place + 1) & last_;
      slots_[place].store(tag(digest) | static_cast<uint32_t>(code + 1), std::memory_order_release);
    }

   private:
    [[nodiscard]] uint32_t tag(uint64_t digest) const {
      return static_cast<uint32_t>(digest) & ~last_;
    }

    std::atomic<uint32_t>* slots_ = nullptr;
    const Label* labels_ = nullptr;
    uint32_t last_ = 0;
    int shift_ = 0;
  };

  // Holds the lock.
  class Writer {
   public:
    explicit Writer(LabelTable& table)
        : table_(table), lock_(table.guard_), view_(*table.latest_) {}

    [[nodiscard]] std::shared_ptr<Version> latest() const { return table_.latest_; }
    [[nodiscard]] View view() const { return view_; }

    Code find_or_add(const Label& label, uint64_t digest) {
      if (const Code code = view_.find(label, digest); code != unknown) return code;
      const size_t count = table_.latest_->labels.size();
      const Code code = next_code(count);
      if (count == table_.room_in(table_.latest_->slots.size())) view_ = table_.grow();
      table_.latest_->labels.push_back(label);
      view_.put(digest, count);
      return code;
    }

   private:
    LabelTable& table_;
    std::scoped_lock<std::mutex> lock_;
    View view_;
  };

  // It starts with a label, so that 0 is always a code.
  LabelTable(size_t rows, const Label& first)
      : roomy_(std::min(rows, roomy_slots)), latest_(version_of(std::bit_ceil(roomy_ / 16 + 64))) {
    Writer(*this).find_or_add(first, digest_of(first));
  }

  // By code, once the threads are done.
  ByLabel<Label> take_labels() { return std::move(latest_->labels); }

 private:
  static constexpr size_t roomy_slots = size_t{1} << 17;

  // A collision is a mispredicted branch, so a table that the cache can hold is kept nearly empty.
  [[nodiscard]] size_t room_in(size_t slots) const { return slots / (slots < roomy_ ? 16 : 2); }

  [[nodiscard]] std::shared_ptr<Version> version_of(size_t slots) const {
    return std::make_shared<Version>(slots, room_in(slots));
  }

  View grow() {
    const ByLabel<Label>& labels = latest_->labels;
    auto larger = version_of(2 * latest_->slots.size());
    larger->labels.assign(labels.begin(), labels.end());
    const View view(*larger);
    std::array<uint64_t, 64> digests;
    for (size_t first = 0; first < labels.size(); first += digests.size()) {
      const size_t count = std::min(digests.size(), labels.size() - first);
      for (size_t i = 0; i < count; ++i) {
        digests[i] = digest_of(labels[first + i]);
        view.prefetch_slot(digests[i]);
      }
      for (size_t i = 0; i < count; ++i) view.put(digests[i], first + i);
    }
    latest_ = std::move(larger);
    return view;
  }

  size_t roomy_;
  std::shared_ptr<Version> latest_;
  std::mutex guard_;
};

}  // namespace fusedloss
