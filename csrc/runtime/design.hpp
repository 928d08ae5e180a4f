// One pass over a design matrix X. While a block of rows is in cache it predicts, lets a rule give
// each row its slopes and curvatures, and adds up Xᵀ·slopes and Xᵀ·diag(curvatures)·X. The cuts
// depend on the shapes alone, so the sums have the same bits for any number of threads.
#pragma once

#include <functional>
#include <memory>

#include "kernels/design.hpp"
#include "runtime/job.hpp"

namespace fusedloss {

struct Matrix {
  size_t rows = 0, columns = 0;
  const void* values = nullptr;
  bool is_double = true;
  // Dense: a row or a column is contiguous, and they are `stride` elements apart.
  bool by_columns = false;
  ptrdiff_t stride = 0;
  const double* centre = nullptr;  // If there is one, it is subtracted from each row.
  // CSR.
  const void* starts = nullptr;
  const void* indices = nullptr;
  bool has_wide_indices = false;
  size_t stored = 0;
  // A further, last column of ones.
  bool intercept = false;

  [[nodiscard]] bool is_sparse() const { return starts != nullptr; }
  [[nodiscard]] size_t itemsize() const { return is_double ? sizeof(double) : sizeof(float); }
  [[nodiscard]] size_t width() const { return columns + (intercept ? 1 : 0); }
};

// C-contiguous arrays, each with the matrix's width on every axis but the first.
struct Pass {
  const Matrix& matrix;
  size_t heads = 0;
  const double* coef = nullptr;
  size_t slopes = 0;
  double* products = nullptr;
  size_t curvatures = 0;
  double* grams = nullptr;
  bool only_diagonals = false;
  int rule_cost = 1;  // For a row, in the units of a loss's cost.
  const Isa& isa = active_isa();
};

// A thread's numbers for the rows of a block: `capacity` for one head, then for the next.
struct BlockRoom {
  double *predictions, *slopes, *curvatures;
  // Every block starts at a multiple of `capacity`, which is a multiple of `step`. The step is the
  // same whichever sums are wanted.
  size_t capacity, step;
};

// What a task finds beside the products.
struct Findings {
  Sum value, weight;
  std::optional<Fault> fault;
  // False if a prediction or a sum is not finite, as it is wherever a feature is not.
  bool finite = true;
};

// One thread's way from a block's predictions to its slopes and curvatures.
class RowRule {
 public:
  RowRule() = default;
  RowRule(const RowRule&) = delete;
  RowRule& operator=(const RowRule&) = delete;
  virtual ~RowRule() = default;

  virtual void apply(size_t first, size_t count, Findings& findings) = 0;
};

using MakeRule = std::function<std::unique_ptr<RowRule>(const BlockRoom&)>;

// Throws the first Fault, or std::invalid_argument for a malformed sparse matrix.
Findings run_pass(const Pass& pass, const MakeRule& make_rule);

const DesignKernels& design_kernels(const Isa& isa);

}  // namespace fusedloss
