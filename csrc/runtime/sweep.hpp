// Cuts a job into tasks and tiles, and gathers the cells. The cuts depend on the shape alone, so
// the results have the same bits for any number of threads.
#pragma once

#include <mutex>
#include <optional>

#include "platform/threads.hpp"
#include "runtime/contiguous.hpp"
#include "runtime/tile.hpp"

namespace fusedloss {

// Where the cells go: a row of values for each pooling rule or, without any, their states.
struct Sink {
  double* data = nullptr;  // Null if the job only writes outputs.
  std::span<const Pooling> poolings = {};
  Finish finish = Finish::mean;
};

using ByResult = std::array<double, result_count>;

struct Swept {
  ByResult by_scalar = {};  // The derivatives that have no array, summed.
  Escapes escapes;
};

// These throw the first Fault.
Swept sweep(const Job& job, Sink sink);

struct Groups {
  Operand codes;
  Operand columns;  // Each element's place among the kept axes, if there are any.
  double first = 0;
  size_t count = 0, columns_each = 1;

  [[nodiscard]] Placement placement() const {
    return {first, static_cast<double>(count), static_cast<double>(columns_each)};
  }
};

// Writes (fields, groups, columns) states, and marks the groups that have any row.
Escapes sweep_groups(const Job& job, const Groups& groups, double* states, bool* seen);

void merge_states(const Isa& isa, std::span<const Statistic* const> statistics, States into,
                  States from, size_t count);
// Merges `copies` adjacent rows of `count` cells into the first.
void fold_states(const Isa& isa, std::span<const Statistic* const> statistics, States states,
                 size_t copies, size_t count);
// Writes a row of `to` for each rule. Without `common_weight`, the states hold the weights.
void finish_states(const Isa& isa, std::span<const Statistic* const> statistics, States states,
                   std::optional<double> common_weight, std::span<const Pooling> poolings,
                   Finish how, States to, size_t count);

// Runs work(tile, tasks) on each thread, and throws the first Fault of any of them.
template <class Work>
Escapes run_tiles(const Job& job, size_t task_count, double nanoseconds, const Work& work) {
  std::optional<Fault> first;
  Escapes escapes;
  std::mutex guard;
  const auto on_each_thread = [&](Tasks& tasks) {
    Tile tile(job);
    work(tile, tasks);
    if (job.outputs != nullptr && job.outputs->stream) finish_streaming();
    const Escapes own = tile.escapes();
    if (!tile.fault && !own) return;
    const std::scoped_lock lock(guard);
    escapes.merge(own);
    if (tile.fault && (!first || *tile.fault < *first)) first = tile.fault;
  };
  run_tasks(task_count, nanoseconds, on_each_thread);
  if (first) throw Fault(*first);
  return escapes;
}

}  // namespace fusedloss
