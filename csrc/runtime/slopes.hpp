// The factors that turn the derivatives of a cell's sum into those of its pooled value.
#pragma once

#include "runtime/plan.hpp"
#include "runtime/wide_cells.hpp"

namespace fusedloss {

// For data that is one part of a mean: what is known of all the parts together.
struct Whole {
  States states;            // One cell of the plan's.
  double unbounded_weight;  // That of the infinite elements.
};

// For one cell, from its total weight and its finished statistics.
template <class V>
struct Factors {
  V divisor, slope = 0.0, bend = 0.0;

  // An empty cell, a root at 0 and a denominator of 0 pass no gradient on.
  Factors(const Pooling& rule, V weight, V above, V below) : divisor(rule.divisor(above, below)) {
    if ((weight == 0.0) | (divisor == 0.0)) return;
    slope = 1.0 / weight / divisor;
    if (rule.root) bend = rule.bend(above, below);
  }
};

class Slopes {
 public:
  // Without `whole` it makes an extra sweep, which reads no more than it must: a mean needs only
  // the total weight.
  Slopes(const Data& data, const Plan& plan, const Whole* whole);

  // Without `bent`, the Hessian lacks the root's own term, which `bend` gives.
  void apply_to(const Layout& layout, Outputs& outputs, bool bent) const;
  // Turns the means of the first statistic into the values.
  void pool(const Isa& isa, double* means) const;

  [[nodiscard]] const double* weights() const { return states_.data(); }
  [[nodiscard]] Wide bend(size_t cell) const { return wide ? wide_bends_[cell] : bends_[cell]; }

  // Set if float64 could not hold the slopes.
  std::optional<WideCells> wide;

 private:
  Escapes read(const Job& job, const Plan& plan);
  void find_wide_slopes();
  void find_unbounded_slopes(const Data& data, const Whole* whole);

  const Pooling& rule_;
  size_t cells_;
  std::vector<double> states_, slopes_, bends_, denominators_, unbounded_slopes_;
  std::vector<Wide> wide_slopes_, wide_bends_;
};

}  // namespace fusedloss
