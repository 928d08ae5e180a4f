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

  // For each model.
  [[nodiscard]] size_t rows(const Job& job) const {
    return poolings.empty() ? job.fields() : poolings.size();
  }

  void fill_empty(const Job& job, size_t repeats, size_t row_length) const {
    const bool means = !poolings.empty() && finish == Finish::mean;
    for (size_t row = 0; row < repeats * rows(job); ++row) {
      const bool is_mean =
          means && job.statistics[poolings[row % rows(job)].above]->reducer != Reducer::count;
      std::fill_n(data + row * row_length, row_length, is_mean ? not_a_number : 0);
    }
  }
};

using ByResult = std::array<double, result_count>;

struct Swept {
  ByResult by_scalar = {};  // The derivatives that have no array, summed.
  Escapes escapes;
};

// Fills the sink as (models, rows, cells). Both sweeps throw the first Fault.
Swept sweep(const Job& job, Sink sink);

struct Groups {
  Operand codes;
  Operand columns;  // Each element's place among the kept axes, if there are any.
  double first = 0;
  size_t count = 0, columns_each = 1;

  [[nodiscard]] size_t cells() const { return count * columns_each; }
  [[nodiscard]] Placement placement() const { return {first, static_cast<double>(columns_each)}; }
};

// Fills the sink as (rows, groups, columns, models), and marks the groups that have any row.
Escapes sweep_groups(const Job& job, const Groups& groups, Sink sink, bool* seen);

void merge_states(const Isa& isa, std::span<const Statistic* const> statistics, States into,
                  States from, size_t count);
// Merges `copies` adjacent rows of `count` cells into the first.
void fold_states(const Isa& isa, std::span<const Statistic* const> statistics, States states,
                 size_t copies, size_t count);
// Writes a row of `to` for each rule. Without `common_weight`, the states hold the weights.
void finish_states(const Isa& isa, std::span<const Statistic* const> statistics, States states,
                   std::optional<double> common_weight, std::span<const Pooling> poolings,
                   Finish how, States to, size_t count);

// So many cells are merged or finished at once, in cache.
constexpr size_t cell_batch = 128;

// Calls visit(first, size) for each batch of the cells, on several threads if that pays.
template <class Visit>
Escapes for_each_batch(size_t cells, size_t numbers_each, const Visit& visit) {
  Escapes escapes;
  std::mutex guard;
  const auto on_each_thread = [&](Tasks& tasks) {
    const EscapeWatch watch;
    while (const auto task = tasks.next()) {
      visit(*task * cell_batch, std::min(cell_batch, cells - *task * cell_batch));
    }
    const std::scoped_lock lock(guard);
    escapes.merge(watch.seen());
  };
  run_tasks(divide_up(cells, cell_batch), static_cast<double>(cells * numbers_each),
            on_each_thread);
  return escapes;
}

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
