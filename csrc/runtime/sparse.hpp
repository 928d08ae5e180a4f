// Products with some rows of a CSR matrix. Indices may be unsorted or repeated. Each is checked
// every time that it is read, since the arrays are the user's and may change.
#pragma once

#include <stdexcept>
#include <utility>

#include "platform/compiler.hpp"

namespace fusedloss {

template <class T, class Index>
struct SparseBlock {
  const T* values;
  const Index* indices;
  const Index* starts;  // From the block's first row on.
  size_t stored, rows, columns;

  void predict(const double* coef, double intercept, double* to) const {
    for (size_t i = 0; i < rows; ++i) {
      double sum = intercept;
      for_entries(i, [&](size_t j, double x) { sum += x * coef[j]; });
      to[i] = sum;
    }
  }

  void add_products(const double* factors, double* sums) const {
    for (size_t i = 0; i < rows; ++i) {
      for_entries(i, [sums, factor = factors[i]](size_t j, double x) { sums[j] += x * factor; });
    }
  }

  // `row` is a zero for each column, before and after. Repeated entries add up there.
  void add_squares(const double* factors, double* row, double* sums) const {
    for (size_t i = 0; i < rows; ++i) {
      for_entries(i, [&](size_t j, double x) { row[j] += x; });
      for_entries(i, [&, factor = factors[i]](size_t j, double /*x*/) {
        sums[j] += row[j] * factor * row[j];
        row[j] = 0;
      });
    }
  }

  // Adds a square matrix M such that M + Mᵀ is Σ factor·xxᵀ, but for an intercept's own entry.
  void add_half_gram(const double* factors, bool intercept, double* matrix) const {
    for (size_t i = 0; i < rows; ++i) {
      const auto [begin, end] = entries_of(i);
      add_pairs<4>(begin, begin, end, factors[i], intercept, matrix);
    }
  }

 private:
  // Pairs each of a row's entries from `first` on with itself and those before it. A group of them
  // shares the reading of the earlier ones.
  template <size_t Group>
  FL_INLINE void add_pairs(size_t begin, size_t first, size_t end, double factor, bool intercept,
                           double* matrix) const {
    for (; first + Group <= end; first += Group) {
      size_t column[Group];
      double x[Group];
      double weighted[Group];
      double* to[Group];
      for (size_t k = 0; k < Group; ++k) {
        column[k] = column_of(first + k);
        x[k] = values[first + k];
        weighted[k] = x[k] * factor;
        to[k] = matrix + column[k] * (columns + (intercept ? 1 : 0));
      }
      for (size_t entry = begin; entry < first; ++entry) {
        const size_t j = column_of(entry);
        const double earlier = values[entry];
        for (size_t k = 0; k < Group; ++k) to[k][j] += weighted[k] * earlier;
      }
      for (size_t k = 0; k < Group; ++k) {
        for (size_t other = 0; other < k; ++other) to[k][column[other]] += weighted[k] * x[other];
        to[k][column[k]] += weighted[k] * x[k] * 0.5;
        if (intercept) to[k][columns] += weighted[k];
      }
    }
    if constexpr (Group > 1) add_pairs<Group - 1>(begin, first, end, factor, intercept, matrix);
  }

  // A negative number becomes a huge one.
  [[nodiscard]] std::pair<size_t, size_t> entries_of(size_t row) const {
    const auto begin = static_cast<size_t>(starts[row]);
    const auto end = static_cast<size_t>(starts[row + 1]);
    if (begin > end || end > stored) [[unlikely]] {
      refuse("X is a malformed sparse matrix: indptr must rise, and stay within the data");
    }
    return {begin, end};
  }

  [[nodiscard]] size_t column_of(size_t entry) const {
    const auto column = static_cast<size_t>(indices[entry]);
    if (column >= columns) [[unlikely]] {
      refuse("X is a malformed sparse matrix: one of its indices is outside its shape");
    }
    return column;
  }

  template <class Visit>
  FL_INLINE void for_entries(size_t row, const Visit& visit) const {
    const auto [begin, end] = entries_of(row);
    for (size_t entry = begin; entry < end; ++entry) visit(column_of(entry), values[entry]);
  }

  [[noreturn, gnu::noinline]] static void refuse(const char* why) {
    throw std::invalid_argument(why);
  }
};

}  // namespace fusedloss
