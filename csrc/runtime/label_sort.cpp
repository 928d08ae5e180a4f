// A radix sort from the highest digit. Texts are sorted by one word of characters at a time, and
// only those that tie are read further.
#include "runtime/label_sort.hpp"

#include <array>
#include <bit>
#include <string_view>
#include <utility>

#include "platform/threads.hpp"

namespace fusedloss {
namespace {

struct Item {
  Word word;
  Code position;
};

// Items that agree in all before their present words, which end before the character `next`.
struct Range {
  size_t begin, end, next;

  [[nodiscard]] size_t size() const { return end - begin; }
};

// As many characters from `first` on as a word holds at `width` bytes each, padded with zeros.
Word word_of(const Text& text, size_t first, size_t width) {
  const char* const data = text.data();
  if (first >= text.length()) return 0;
  if (width == 1) {
    // Even a short text has a word's worth of memory.
    const size_t start = std::min(first, std::max(text.bytes(), sizeof(Word)) - sizeof(Word));
    return __builtin_bswap64(unaligned<Word>(data + start)) << 8 * (first - start);
  }
  Word word = 0;
  size_t shift = 64;
  for (size_t i = first; i < text.length() && shift > 0; ++i) {
    shift -= 8 * width;
    const Word character = text.width() == 1   ? unaligned<uint8_t>(data, i)
                           : text.width() == 2 ? unaligned<uint16_t>(data, i)
                                               : unaligned<uint32_t>(data, i);
    word |= character << shift;
  }
  return word;
}

class Sorter {
 public:
  // Without texts, the words are all there is.
  Sorter(size_t count, std::span<const Word> words, std::span<const Text> texts)
      : items_(count), spare_(count), texts_(texts) {
    for (size_t i = 0; i < count; ++i) {
      items_[i] = {words.empty() ? 0 : words[i], static_cast<Code>(i)};
    }
    for (const Text& text : texts) width_ = std::max<size_t>(width_, text.width());
  }

  ByLabel<Code> order() {
    const size_t count = items_.size();
    std::vector<Range> pending{{0, count, 0}};
    std::vector<Range> shares;
    while (!pending.empty()) {
      if (pending.back().size() > std::max(count / 4, smallest_shared)) {
        split_last(pending);
      } else {
        shares.push_back(pending.back());
        pending.pop_back();
      }
    }
    run_tasks(shares.size(), 30.0 * static_cast<double>(count), [&](Tasks& tasks) {
      std::vector<Range> own;
      while (const auto task = tasks.next()) {
        for (own.push_back(shares[*task]); !own.empty();) split_last(own);
      }
    });
    ByLabel<Code> order(count);
    std::ranges::transform(items_, order.begin(), &Item::position);
    return order;
  }

 private:
  static constexpr size_t smallest_shared = 4096;
  static constexpr size_t most_compared = 32;
  static constexpr size_t ended = std::numeric_limits<size_t>::max();

  std::span<Item> items_in(const Range& range) {
    return {items_.data() + range.begin, range.size()};
  }

  // Replaces the last range by its parts that are not yet in order.
  void split_last(std::vector<Range>& pending) {
    Range range = pending.back();
    pending.pop_back();
    const std::span items = items_in(range);
    Word differing = 0;
    for (const Item& item : items) differing |= item.word ^ items[0].word;
    if (differing == 0) {
      if (read_on(range)) pending.push_back(range);
    } else if (items.size() <= most_compared) {
      split_by_word(range, pending);
    } else {
      split_by_digit(range, std::max(0, 56 - std::countl_zero(differing)), pending);
    }
  }

  // Gives tied items their next words. False if there are none.
  bool read_on(Range& range) {
    if (texts_.empty() || range.next == ended) return false;
    const std::span items = items_in(range);
    const auto text_at = [&](size_t i) -> const Text& {
      return texts_[static_cast<size_t>(items[std::min(i, items.size() - 1)].position)];
    };
    size_t longest = 0;
    for (size_t i = 0; i < items.size(); ++i) {
      __builtin_prefetch(&text_at(i + 32));
      text_at(i + 16).prefetch();
      items[i].word = word_of(text_at(i), range.next, width_);
      longest = std::max(longest, text_at(i).length());
    }
    if (longest > range.next) {
      range.next += sizeof(Word) / width_;
      return true;
    }
    // They differ only in how many zeros they end with.
    for (size_t i = 0; i < items.size(); ++i) items[i].word = text_at(i).length();
    range.next = ended;
    return true;
  }

  void split_by_word(const Range& range, std::vector<Range>& pending) {
    std::ranges::sort(items_in(range), {}, &Item::word);
    for (size_t begin = range.begin, end = begin; begin < range.end; begin = end) {
      while (end < range.end && items_[end].word == items_[begin].word) ++end;
      if (end - begin > 1) pending.push_back({begin, end, range.next});
    }
  }

  void split_by_digit(const Range& range, int shift, std::vector<Range>& pending) {
    const std::span items = items_in(range);
    std::array<uint32_t, 256> places{};
    const auto place_of = [&](const Item& item) -> uint32_t& {
      return places[item.word >> shift & 0xff];
    };
    for (const Item& item : items) ++place_of(item);
    size_t begin = range.begin;
    for (uint32_t& place : places) {
      const size_t size = std::exchange(place, static_cast<uint32_t>(begin));
      if (size > 1) pending.push_back({begin, begin + size, range.next});
      begin += size;
    }
    for (const Item& item : items) spare_[place_of(item)++] = item;
    std::copy_n(spare_.data() + range.begin, items.size(), items.data());
  }

  ByLabel<Item> items_, spare_;
  std::span<const Text> texts_;
  size_t width_ = 1;
};

}  // namespace

ByLabel<Code> sorting_order(std::span<const Word> labels) {
  return Sorter(labels.size(), labels, {}).order();
}

ByLabel<Code> sorting_order(std::span<const Text> labels) {
  return Sorter(labels.size(), {}, labels).order();
}

bool are_rising(std::span<const Word> labels) {
  return std::ranges::adjacent_find(labels, std::greater_equal{}) == labels.end();
}

bool are_rising(std::span<const Text> labels) {
  const auto bytes_of = [](const Text& text) {
    return std::string_view(text.data(), text.bytes());
  };
  for (size_t i = 0; i < labels.size(); ++i) {
    labels[std::min(i + 16, labels.size() - 1)].prefetch();
    if (labels[i].width() > 1 || (i > 0 && bytes_of(labels[i - 1]) >= bytes_of(labels[i]))) {
      return false;
    }
  }
  return true;
}

}  // namespace fusedloss
