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

  // Adds a matrix M, with rows `stride` apart, such that M + Mᵀ is Σ factor·xxᵀ.
  void add_half_gram(const double* factors, double* matrix, size_t stride) const {
    for (size_t i = 0; i < rows; ++i) {
      const auto [begin, end] = entries_of(i);
      for (size_t a = begin; a < end; ++a) {
        const size_t j = column_of(a);
        const double weighted = values[a] * factors[i];
        double* const row = matrix + j * stride;
        for (size_t b = begin; b < a; ++b) row[column_of(b)] += weighted * values[b];
        row[j] += weighted * values[a] * 0.5;
      }
    }
  }

 private:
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
