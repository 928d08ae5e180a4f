// One sweep over the elements: what it reads, computes and writes.
#pragma once

#include <span>
#include <tuple>

#include "kernels/summaries.hpp"
#include "losses/statistic.hpp"
#include "runtime/dispatch.hpp"
#include "runtime/layout.hpp"

namespace fusedloss {

using Sum = Total<Scalar<double>>;

enum class NanPolicy : unsigned char { raise, omit, propagate };

// Bad input. Of several, the first in C order is reported.
struct Fault {
  enum Kind : unsigned char { bad_weight, missing, outside_domain, no_limit };
  size_t index;
  Kind kind;
  Input argument;
  size_t statistic = 0;

  friend auto operator<=>(const Fault&, const Fault&) = default;
};

// The user's arrays.
struct Data {
  explicit Data(const Layout& walk) : layout(walk) {}

  const Layout& layout;
  const Isa& isa = active_isa();
  Operand inputs[weight + 1];
  Operand masks[weight + 1];
  NanPolicy nan_policy = NanPolicy::raise;
  bool fits_float = false;

  [[nodiscard]] bool omits() const { return nan_policy == NanPolicy::omit; }
  [[nodiscard]] bool is_weighted() const { return inputs[weight] || omits(); }
};

// Where a single loss's elementwise results go.
struct Outputs {
  int order = 0;
  Operand results[result_count];
  bool overwrite_inputs = false;
  // Derivatives are multiplied by `scale`, or by each cell's `slope`; see TileKernels::chain.
  double scale = 1;
  Operand slope, bend;
  // In a cell whose root is infinite, the factor on each infinite element's own root.
  Operand unbounded_slope;
  bool fits_float = true;
  bool stream = false;
};

// A cell's fields are its total weight and then the state of each statistic.
inline size_t count_fields(std::span<const Statistic* const> statistics) {
  size_t count = fields_of[static_cast<size_t>(Reducer::total)];
  for (const Statistic* each : statistics) count += fields_of[static_cast<size_t>(each->reducer)];
  return count;
}

struct Job {
  const Data& data;
  std::span<const Statistic* const> statistics;
  const Outputs* outputs = nullptr;

  [[nodiscard]] size_t fields() const { return count_fields(statistics); }

  // Roughly, for one thread and data in the second-level cache.
  [[nodiscard]] double nanoseconds() const {
    double cost = outputs != nullptr ? outputs->order : 0;
    for (const Statistic* each : statistics) cost += each->cost;
    return static_cast<double>(data.layout.size()) * (1 + cost) * (data.fits_float ? 0.03 : 0.06);
  }
};

// Calls visit(reducer, first field) for the weight and then for each statistic.
template <class Visit>
void for_each_state(std::span<const Statistic* const> statistics, const Visit& visit) {
  visit(Reducer::total, 0);
  size_t field = fields_of[static_cast<size_t>(Reducer::total)];
  for (const Statistic* each : statistics) {
    visit(each->reducer, field);
    field += fields_of[static_cast<size_t>(each->reducer)];
  }
}

}  // namespace fusedloss
