// Adds elements to the sums of their cells, when neighbours seldom share a cell.
#pragma once

#include <array>
#include <bit>
#include <span>
#include <utility>
#include <vector>

#include "runtime/job.hpp"

namespace fusedloss {

// Memory that the next tile will read. Scattering leaves the bus idle, so it is fetched meanwhile.
struct Ahead {
  const char* data;
  ptrdiff_t stride;
};

// A compensated addition for every element would cost several times a plain one. So each cell
// keeps a count and a few plain sums in half a cache line, and hands them over while they are short
// enough to be accurate.
class ShortSums {
 public:
  static constexpr size_t most_sums = 3;
  using Record = std::array<double, 1 + most_sums>;  // The count, and then the sums.

  explicit ShortSums(size_t cells)
      : cells_(cells), copies_(cells <= few_cells ? unrolled : 1), records_(cells * copies_) {}

  // `values` has a row of `tile_size` for each sum. Calls hand_over(cell, record) for a full one.
  template <size_t Sums, class HandOver>
  void add(const double* values, std::span<const size_t> cells, std::span<const Ahead> ahead,
           const HandOver& hand_over) {
    Halves* const records = records_.data();
    const auto add_one = [&](size_t i, size_t copy) {
      const auto value = [&](size_t sum) { return sum < Sums ? values[sum * tile_size + i] : 0; };
      Halves& record = records[copy + cells[i]];
      const Pair low = record.low + Pair{1, value(0)};
      record.low = low;
      if (Sums > 1) record.high += Pair{value(1), value(2)};
      if (low[0] >= longest) [[unlikely]] {
        hand_over(cells[i], std::bit_cast<Record>(std::exchange(record, Halves{})));
      }
    };
    const size_t between_copies = copies_ > 1 ? cells_ : 0;
    size_t i = 0;
    for (; i + unrolled <= cells.size(); i += unrolled) {
      for (const Ahead& next : ahead) {
        __builtin_prefetch(next.data + static_cast<ptrdiff_t>(i) * next.stride, 0, 2);
      }
#pragma GCC unroll 8
      for (size_t k = 0; k < unrolled; ++k) add_one(i + k, k * between_copies);
    }
    for (; i < cells.size(); ++i) add_one(i, 0);
  }

  // Hands over all that is left.
  template <class HandOver>
  void drain(const HandOver& hand_over) {
    for (size_t copy = 0; copy < copies_; ++copy) {
      for (size_t cell = 0; cell < cells_; ++cell) {
        Halves& record = records_[copy * cells_ + cell];
        if (record.low[0] > 0)
          hand_over(cell, std::bit_cast<Record>(std::exchange(record, Halves{})));
      }
    }
  }

 private:
  using Pair [[gnu::vector_size(16)]] = double;
  struct alignas(sizeof(Record)) Halves {
    Pair low, high;
  };

  // A plain sum of 32 terms is within 31 roundings, 3.5e-15, of the sum of their sizes.
  static constexpr double longest = 32;
  // With few cells, each addition would wait for the last one, so neighbours use separate copies.
  static constexpr size_t few_cells = 64;
  static constexpr size_t unrolled = 8;

  size_t cells_, copies_;
  std::vector<Halves> records_;
};

}  // namespace fusedloss
