// Sorts an array of vectors, each lane by itself, with a network that takes no branch on the data.
//
// An Item has `block`, the number of them that the registers hold, and `order(a, b)`, which leaves
// the lesser in a.
#pragma once

#include <utility>

#include "platform/compiler.hpp"

namespace fusedloss {
namespace {

struct Network {
  size_t size = 0;
  size_t low[64] = {}, high[64] = {};

  constexpr void add(size_t i, size_t j) {
    low[size] = i;
    high[size++] = j;
  }
};

// Batcher's odd-even merge sort.
consteval Network sorter(size_t n) {
  Network made;
  for (size_t run = 1; run < n; run *= 2) {
    for (size_t gap = run; gap > 0; gap /= 2) {
      for (size_t i = gap % run; i + gap < n; ++i) {
        const bool leads = (i - gap % run) / gap % 2 == 0;
        if (leads && i / (2 * run) == (i + gap) / (2 * run)) made.add(i, i + gap);
      }
    }
  }
  return made;
}

// A bitonic merge. With `mirrored` it takes two rising halves, and otherwise a bitonic sequence.
consteval Network merger(size_t n, bool mirrored) {
  Network made;
  for (size_t gap = n / 2; gap > 0; gap /= 2) {
    for (size_t i = 0; i < n; ++i) {
      if ((i & gap) == 0) made.add(i, mirrored && gap == n / 2 ? n - 1 - i : i + gap);
    }
  }
  return made;
}

// Runs a network in registers, on N items `step` apart, whose second half starts at `upper`.
template <Network Steps, size_t N, class Item>
FL_INLINE void run_network(Item* lower, Item* upper, size_t step) {
  Item held[N];
#pragma GCC unroll 8
  for (size_t k = 0; k < N / 2; ++k) {
    held[k] = lower[k * step];
    held[N / 2 + k] = upper[k * step];
  }
#pragma GCC unroll 64
  for (size_t i = 0; i < Steps.size; ++i) order(held[Steps.low[i]], held[Steps.high[i]]);
#pragma GCC unroll 8
  for (size_t k = 0; k < N / 2; ++k) {
    lower[k * step] = held[k];
    upper[k * step] = held[N / 2 + k];
  }
}

// The first levels of merging the two rising halves of `length` items. What is left to do is to
// merge each stretch of `step` items by itself.
template <class Item, size_t N = Item::block>
FL_INLINE void begin_merge(Item* items, size_t length, size_t step) {
  if constexpr (N > 2) {
    if (length < N * step) return begin_merge<Item, N / 2>(items, length, step);
  }
  for (size_t i = 0; i < step; ++i) {
    run_network<merger(N, true), N>(items + i, items + length / 2 + (step - 1 - i), step);
  }
}

// The number of items that `sort_lanes` needs room for.
template <class Item>
FL_INLINE size_t padded_count(size_t count) {
  size_t padded = Item::block;
  while (padded < count) padded *= 2;
  return padded;
}

// The items from `count` to `padded_count` must be greater than all the others. Steps that would
// only meet those are skipped. Calls `meanwhile` once for each block of each pass.
template <class Item, class Meanwhile>
FL_INLINE void sort_lanes(Item* items, size_t count, const Meanwhile& meanwhile) {
  constexpr size_t block = Item::block;
  for (size_t i = 0; i < count; i += block) {
    meanwhile();
    run_network<sorter(block), block>(items + i, items + i + block / 2, 1);
  }
  for (size_t length = 2 * block, stretch = block; length / 2 < count; length *= 2) {
    if (length > stretch * block) stretch *= block;
    for (size_t start = 0; start + length / 2 < count; start += length) {
      begin_merge(items + start, length, stretch);
      const size_t end = start + length < count ? start + length : count;
      for (size_t step = stretch / block; step > 0; step /= block) {
        for (size_t first = start; first < end; first += step * block) {
          for (Item* at = items + first; at < items + first + step; ++at) {
            meanwhile();
            run_network<merger(block, false), block>(at, at + step * block / 2, step);
          }
        }
      }
    }
  }
}

}  // namespace
}  // namespace fusedloss
