// What an instruction set offers for a block of a dense design matrix. All arithmetic is float64.
#pragma once

#include <cstdint>

#include "kernels/interior.hpp"
#include "platform/compiler.hpp"

namespace fusedloss {

// Arrays with a number for each row of a block have room up to a multiple of this.
constexpr size_t row_grain = 8;
// The most columns that `add_gram` weighs at a time.
constexpr size_t widest_strip = 8;

// Some rows of the matrix, less `centre`.
struct DenseBlock {
  const void* data;
  ptrdiff_t stride;  // In elements, along the axis that is not contiguous.
  size_t rows, columns;
  const double* centre;
  // To keep memory busy, a kernel fetches rows as it reads: none, half as many, or as many. They
  // start at row `fetch_from`, and may lie past the matrix.
  enum class Fetch : unsigned char { none, half, whole } fetch = Fetch::none;
  size_t fetch_from = 0;
};

// Memory to fetch: `count` runs of bytes, which start `stride` bytes apart.
struct Runs {
  uintptr_t start = 0;
  ptrdiff_t stride = 0;
  size_t bytes = 0, count = 0;
};

// A block in float64, column by column. `stride` is a multiple of `row_grain`.
struct Panel {
  double* data;
  size_t stride;
};

// `factors` has one number a row, and zeros in the room after them.
using AddColumns = void (*)(const DenseBlock& block, const double* factors, double* sums);

struct DenseKernels {
  void (*predict)(const DenseBlock& block, const double* coef, double intercept, double* to);
  // Σ factor·x and Σ factor·x², for each column.
  AddColumns add_products, add_squares;
  void (*pack)(const DenseBlock& block, Panel to);
};

struct DesignKernels {
  // By whether the elements are float64, and whether a column is contiguous.
  DenseKernels dense[2][2];
  // Adds Σ factor·xxᵀ to the lower triangle of a square matrix, and spoils the upper one.
  // `strip` is scratch for `widest_strip` columns. It fetches `next` as it goes.
  void (*add_gram)(Panel panel, size_t rows, size_t columns, const double* factors, double* strip,
                   double* matrix, Runs next);
  // to += from, and to *= from.
  void (*add)(const double* from, double* to, size_t size);
  void (*multiply)(const double* from, double* to, size_t size);
  // Raises each curvature to share·slope/(prediction − target), and to 0.
  void (*floor)(const double* targets, const double* predictions, const double* slopes,
                double share, double* curvatures, size_t size);
  InteriorKernels interior;
};

extern const DesignKernels design_sse2, design_avx2, design_avx512, design_neon;

}  // namespace fusedloss
