// One sweep over the elements: what it reads, computes and writes.
#pragma once

#include <span>
#include <tuple>

#include "kernels/summaries.hpp"
#include "runtime/escapes.hpp"
#include "runtime/layout.hpp"
#include "runtime/members.hpp"
#include "runtime/statistic.hpp"

namespace fusedloss {

using Sum = Total<Scalar<double>>;

enum class NanPolicy : unsigned char { raise, omit, omit_any, propagate };

constexpr bool omits(NanPolicy policy) {
  return policy == NanPolicy::omit || policy == NanPolicy::omit_any;
}

// Bad input. Of several, the first in C order is reported.
struct Fault {
  enum Kind : unsigned char { bad_weight, missing, outside_domain, no_limit, cancelling, faint };
  size_t index;  // Of the element, or of the pooling rule whose sum is `faint`.
  Kind kind;
  size_t argument;  // An Input.
  size_t statistic = 0, model = 0;

  friend auto operator<=>(const Fault&, const Fault&) = default;
};

// The user's arrays, for one model.
struct Data {
  explicit Data(const Layout& walk) : layout(walk) {}

  const Layout& layout;
  const Isa& isa = active_isa();
  Operand inputs[given_input_count];
  Operand masks[given_input_count];
  NanPolicy nan_policy = NanPolicy::raise;
  bool fits_float = false;
  // An element outside a statistic's domain makes its cell NaN, and is no fault.
  bool spares_undefined = false;
  // A weight of 0 is a fault too, for a caller that must know of any and has no pass to spare.
  bool refuses_weightless = false;
  // If the call has several models, all of them. They differ only in the predicted arguments.
  std::span<const Data> rivals;

  [[nodiscard]] size_t itemsize() const { return fits_float ? sizeof(float) : sizeof(double); }
  [[nodiscard]] bool omits() const { return fusedloss::omits(nan_policy); }
  template <class T>
  [[nodiscard]] T lightest() const {
    return refuses_weightless ? std::numeric_limits<T>::min() : 0;
  }
  // What a sum does about a NaN that arises in it.
  [[nodiscard]] NanPolicy sum_policy() const {
    return spares_undefined ? NanPolicy::propagate : nan_policy;
  }
  [[nodiscard]] std::span<const Data> with_rivals() const {
    return rivals.empty() ? std::span(this, 1) : rivals;
  }
  [[nodiscard]] bool is_weighted() const { return inputs[weight] || omits(); }
};

// Where a single loss's elementwise results go.
struct Outputs {
  int order = 0;
  Operand results[result_count];
  bool overwrite_inputs = false;
  // The caller has tried `sum_contiguous` on these arrays, and some element needs a closer look.
  bool doubtful = false;
  // Derivatives are multiplied by `scale`, or by each cell's `slope`; see TileKernels::chain.
  double scale = 1;
  Operand slope, bend;
  // In their place, where float64 doesn't hold them. Every element then takes the wide type.
  std::span<const Wide> wide_slopes, wide_bends;
  // In a cell whose root is infinite, the factor on each infinite element's own root.
  Operand unbounded_slope;
  bool fits_float = true;
  bool stream = false;

  [[nodiscard]] bool wants(const Statistic& statistic, size_t result) const {
    if (result == value) return static_cast<bool>(results[value]);
    return result < hess ? order >= 1 && result - grad < statistic.predicted
                         : order >= 2 && result - hess < statistic.predicted;
  }

  // A scalar argument's derivative has no array: it is the sum over the elements.
  [[nodiscard]] bool sums(const Statistic& statistic, size_t result) const {
    return result != value && wants(statistic, result) && !results[result];
  }
};

inline const Outputs& no_outputs() {
  static const Outputs none{};
  return none;
}

template <class T>
void aim(Block<T>& block, size_t result, T* to, bool stream) {
  block.results[result] = to;
  if (stream && reinterpret_cast<uintptr_t>(to) % cache_line == 0) block.streamed |= 1U << result;
}

inline Point<Wide> point_at(const Block<double>& block, size_t i) {
  const auto read = [&](size_t input) {
    return block.inputs[input] != nullptr ? block.inputs[input][i] : 1;
  };
  return {read(target), read(prediction), {read(prediction + 1), read(prediction + 2)},
          read(level),  read(next),       read(previous)};
}

// The cell of an element of the walk.
inline size_t cell_of(const Layout& layout, size_t walked) {
  return walked / (layout.rows * layout.columns) * layout.columns + walked % layout.columns;
}

// Once the arrays outgrow the cache, an ordinary store reads a line only to overwrite it. Just past
// its size enough lines still hit for ordinary stores to win.
inline bool outgrows_cache(size_t bytes) { return 2 * bytes > 3 * last_level_cache_bytes(); }

// Roughly, for one thread and data in the second-level cache.
inline double estimated_nanoseconds(size_t size, int cost, size_t itemsize) {
  return static_cast<double>(size) * static_cast<double>(itemsize) * (1 + cost) * 0.0075;
}

// Merges `count` items into the first by a fixed tree. Calls merge(from, n) to merge the n items
// that start at `from` into the first n.
template <class Merge>
void fold_by_halves(size_t count, const Merge& merge) {
  for (; count > 1; count -= count / 2) merge(count - count / 2, count / 2);
}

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
  bool every_model = false;  // Otherwise `data` alone is scored.

  [[nodiscard]] std::span<const Data> models() const {
    return every_model ? data.with_rivals() : std::span(&data, 1);
  }

  [[nodiscard]] size_t fields() const { return count_fields(statistics); }

  [[nodiscard]] int cost() const {
    int sum = cost_of_members(data.inputs[prediction].members.extent);
    for (const Statistic* each : statistics) sum += each->cost;
    return std::max(sum, 1);
  }

  [[nodiscard]] double nanoseconds() const {
    const int order = outputs != nullptr ? outputs->order : 0;
    return estimated_nanoseconds(data.layout.size() * models().size(), cost() + order,
                                 data.itemsize());
  }

  [[nodiscard]] bool fits_float(const Statistic& statistic) const {
    return data.fits_float && statistic.fits_float && (outputs == nullptr || outputs->fits_float);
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
