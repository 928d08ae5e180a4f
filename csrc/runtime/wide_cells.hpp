// The last resort for sums that leave float64's range: the cells again, in the wide type.
#pragma once

#include <vector>

#include "runtime/sweep.hpp"

namespace fusedloss {

// Whether these escapes may have spoiled a cell. A few terms that underflow beside ordinary ones
// don't.
bool in_doubt(std::span<const Statistic* const> statistics, States states, size_t count,
              Escapes escapes);
// The same after a sweep that kept no states. It reads the data again.
bool in_doubt(const Job& job, Escapes escapes);

// Writes a row of values for each rule, from states that are all that is left of the data. Throws a
// Fault for a value that hangs on digits which they lack, and for terms that cancel.
void finish_stored(const Isa& isa, std::span<const Statistic* const> statistics,
                   std::span<const Pooling> poolings, States states, NanPolicy nan_policy,
                   double* values);

class WideCells {
 public:
  // One thread reads the data, and checks nothing.
  explicit WideCells(const Job& job, const Groups* groups = nullptr);
  // Merges `copies` adjacent rows of `count` states.
  WideCells(std::span<const Statistic* const> statistics, States states, size_t copies,
            size_t count);

  [[nodiscard]] Wide weight(size_t cell) const { return cells_[cell].weight.sum(); }
  // 1 for `Pooling::none`.
  [[nodiscard]] Wide result(size_t statistic, size_t cell, Finish how) const;
  [[nodiscard]] Wide value(const Pooling& rule, size_t cell, Finish how) const;
  // Writes a row of values for each rule. Throws a Fault if a total has infinite terms of both
  // signs.
  void write(std::span<const Pooling> poolings, Finish how, NanPolicy nan_policy,
             double* values) const;
  // Replaces the states that are in doubt, or throws OutOfRange if one is too large.
  void mend(States states, Escapes escapes) const;

 private:
  // A total, a maximum or a count uses only `weight`, and `squares` for its own fields. A variance
  // is its own partner.
  using Cell = Covariance<Wide>;

  static void merge(Reducer reducer, Cell& into, const Cell& from);

  std::vector<const Statistic*> statistics_;
  size_t count_;
  std::vector<Cell> cells_;  // (statistics, count)
};

// Leaves states that later merges can rely on, or throws OutOfRange. `wide` makes the WideCells.
template <class MakeWide>
void secure(std::span<const Statistic* const> statistics, States states, size_t count,
            Escapes escapes, const MakeWide& wide) {
  if (escapes.overflow && !std::all_of(states.data, states.data + count,
                                       [](double weight) { return std::isfinite(weight); })) {
    throw OutOfRange("the sum of sample_weight overflows the range of float64: scale it down");
  }
  if (in_doubt(statistics, states, count, escapes)) wide().mend(states, escapes);
}

// The same for the states that `sweep_groups` has written.
void secure_groups(const Job& job, const Groups& groups, double* states, Escapes escapes);

}  // namespace fusedloss
