// The common case with nothing around it: one sum over contiguous arrays of the working type.
// It cuts and merges as the sweep does, and so gives the same bits.
#pragma once

#include <optional>

#include "runtime/job.hpp"

namespace fusedloss {

struct Totals {
  Sum value, weight;
};

// Fewer elements than this are one task: smaller ones cost more to hand out than they balance.
constexpr size_t smallest_task = 8 * tile_size;
constexpr size_t most_tasks = 256;

constexpr size_t divide_up(size_t a, size_t b) { return (a + b - 1) / b; }

// Into how many tasks to cut elements of this cost.
size_t task_count(size_t size, int cost);

// The rows in each of about `ranges` ranges: at least `fewest`, and a multiple of `grain`.
constexpr size_t range_length(size_t rows, size_t ranges, size_t fewest, size_t grain) {
  return divide_up(std::max(divide_up(rows, ranges), fewest), grain) * grain;
}

// Empty if some element needs a closer look. The block's results are then undefined.
template <class T>
std::optional<Totals> sum_contiguous(const Isa& isa, const Statistic& statistic, int order,
                                     const Block<T>& block);

// Also empty if the job is not of that kind.
std::optional<Totals> sum_contiguous(const Job& job);

}  // namespace fusedloss
