#include "runtime/contiguous.hpp"

#include <bit>
#include <vector>

#include "platform/threads.hpp"

namespace fusedloss {
namespace {

// On a cache line of its own, since another thread writes the next one.
struct alignas(cache_line) Part {
  Totals totals;
  bool sound = false;
};

template <class T>
Part add_up(LossKernel<T> kernel, const void* loss, const Block<T>& block) {
  const EitherEndWatch watch;
  const auto [values, weights] = kernel(loss, block);
  if (block.streamed != 0) finish_streaming();
  return {{{values.high, values.low}, {weights.high, weights.low}},
          std::isfinite(values.high + weights.high) && !watch.left_range()};
}

template <class T>
Block<T> slice(Block<T> block, size_t start, size_t most) {
  for (const T*& input : block.inputs) input += input != nullptr ? start : 0;
  for (T*& result : block.results) result += result != nullptr ? start : 0;
  block.size = std::min(block.size - start, most);
  return block;
}

template <class T>
std::optional<Totals> sum_job(const Job& job, const Outputs& outputs) {
  const Statistic& statistic = *job.statistics[0];
  const size_t size = job.data.layout.size();
  Block<T> block{.size = size,
                 .scale = static_cast<T>(outputs.scale),
                 .lightest = job.data.lightest<T>(),
                 .omit = job.data.omits()};
  for (size_t input = 0; input < given_input_count; ++input) {
    if (!job.data.inputs[input]) continue;
    block.inputs[input] = job.data.inputs[input].in_place<T>(0, size);
    if (block.inputs[input] == nullptr || job.data.masks[input]) return {};
  }
  for (size_t result = 0; result < result_count; ++result) {
    if (!outputs.wants(statistic, result)) continue;
    const Operand& to = outputs.results[result];
    aim(block, result, to ? to.in_place<T>(0, size) : nullptr, outputs.stream);
    if (block.results[result] == nullptr) return {};
  }
  return sum_contiguous(job.data.isa, statistic, outputs.order, block);
}

}  // namespace

// More tasks balance better and each costs a fixed time, so their number goes with the root of the
// work. A power of two divides evenly among most teams.
size_t task_count(size_t size, int cost) {
  const size_t work = size * static_cast<size_t>(cost) / smallest_task;
  return std::min(size_t{1} << (std::bit_width(2 * work) / 2), most_tasks);
}

template <class T>
std::optional<Totals> sum_contiguous(const Isa& isa, const Statistic& statistic, int order,
                                     const Block<T>& block) {
  const LossKernel<T> kernel = isa.loss<T>(statistic.index, order);
  const void* const loss = statistic.loss.get();
  if (block.size <= smallest_task) {
    const Part only = add_up(kernel, loss, block);
    return only.sound ? std::optional(only.totals) : std::nullopt;
  }

  const size_t length =
      range_length(block.size, task_count(block.size, statistic.cost), smallest_task, tile_size);
  const size_t count = divide_up(block.size, length);
  thread_local std::vector<Part> room(most_tasks);
  Part* const parts = room.data();
  // Captured by value: each cache line that another thread must fetch costs about 100 ns.
  const auto work = [block, kernel, loss, length, parts](Tasks& tasks) {
    bool sound = true;
    while (const auto task = tasks.next()) {
      parts[*task] = sound ? add_up(kernel, loss, slice(block, *task * length, length)) : Part{};
      sound = parts[*task].sound;
    }
  };
  run_tasks(count, estimated_nanoseconds(block.size, statistic.cost + order, sizeof(T)), work);

  if (!std::ranges::all_of(std::span(parts, count), &Part::sound)) return {};
  // Merging into another thread's part would cost it a cache miss in the next call.
  thread_local std::vector<Totals> merged(most_tasks);
  std::ranges::transform(std::span(parts, count), merged.begin(), &Part::totals);
  fold_by_halves(count, [&](size_t from, size_t pairs) {
    for (size_t i = 0; i < pairs; ++i) {
      merged[i].value.merge(merged[from + i].value);
      merged[i].weight.merge(merged[from + i].weight);
    }
  });
  if (!std::isfinite(merged[0].value.high.number + merged[0].weight.high.number)) return {};
  return merged[0];
}

template std::optional<Totals> sum_contiguous(const Isa&, const Statistic&, int,
                                              const Block<float>&);
template std::optional<Totals> sum_contiguous(const Isa&, const Statistic&, int,
                                              const Block<double>&);

std::optional<Totals> sum_contiguous(const Job& job) {
  const Outputs& outputs = job.outputs != nullptr ? *job.outputs : no_outputs();
  if (job.statistics.size() != 1 || job.data.layout.cells() != 1 || outputs.overwrite_inputs ||
      outputs.doubtful || outputs.slope || !outputs.wide_slopes.empty() ||
      job.models().size() != 1 || job.data.nan_policy == NanPolicy::omit_any) {
    return {};
  }
  const Statistic& statistic = *job.statistics[0];
  if (statistic.reducer != Reducer::total || !statistic.levels.empty()) return {};
  return job.fits_float(statistic) ? sum_job<float>(job, outputs) : sum_job<double>(job, outputs);
}

}  // namespace fusedloss
