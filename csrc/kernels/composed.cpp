// The kernels of formulas and sums. Compiled for each instruction set (FL_ISA) and type (FL_TYPE).
#include "kernels/interpreter.hpp"

namespace fusedloss {
namespace {

// What a result that only one term has is added to.
alignas(cache_line) constexpr T zeros[tile_size] = {};

// One tile of each result: the total of the terms so far, the latest term's, and its levels.
struct SumScratch {
  using Array = T[tile_size + longest_step];
  Array totals[result_count], latest[result_count], levels;
};

template <class U>
LossKernel<U> kernel_of(const Term& term, int order) {
  if constexpr (std::is_same_v<U, float>) {
    return kernel_at(FL_ISA::losses_float, FL_ISA::composed_float, term.index, order);
  } else {
    return kernel_at(FL_ISA::losses_double, FL_ISA::composed_double, term.index, order);
  }
}

// Writes a·x + b·y. Memory is idle meanwhile, so this also fetches the tile's successor.
template <bool Stream>
void combine(const Block<T>& tile, const T* x, T a, const T* y, T b, T* to) {
  using V = Pack<T, 4>;
  const size_t size = tile.size;
  const auto targets = reinterpret_cast<uintptr_t>(tile.inputs[target]);
  const auto predictions = reinterpret_cast<uintptr_t>(tile.inputs[prediction]);
  size_t i = 0;
  for (; i + V::size <= size; i += V::size) {
#pragma GCC unroll 4
    for (size_t line = 0; line < sizeof(V); line += cache_line) {
      fetch(targets + (tile_size + i) * sizeof(T) + line);
      fetch(predictions + (tile_size + i) * sizeof(T) + line);
      if (!Stream) fetch(reinterpret_cast<uintptr_t>(to) + (tile_size + i) * sizeof(T) + line);
    }
    const V total = V::load(x + i) * a + V::load(y + i) * b;
    Stream ? total.stream(to + i) : total.store(to + i);
  }
  for (; i < size; ++i) to[i] = x[i] * a + y[i] * b;
}

// Walks a block tile by tile. Each term's own kernel weighs and sums a tile, and leaves its results
// in scratch to be added up.
class Summing {
 public:
  Summing(const SumOfTerms& sum, const Block<T>& block, int order)
      : sum_(sum),
        block_(block),
        order_(order),
        scratch_(*static_cast<SumScratch*>(sum.room(sizeof(SumScratch)))) {
    tile_.scale = block.scale;
    tile_.lightest = block.lightest;
    tile_.omit = block.omit;
    for (size_t k = 0; k < result_count; ++k) {
      if (block.results[k] != nullptr) wanted_[wanted_count_++] = k;
    }
  }

  FL_INLINE Sums tile_at(size_t start) {
    tile_.size = next_stop(start, tile_size, block_.size) - start;
    tile_.turn = block_.turn;
#pragma GCC unroll 8
    for (size_t k = 0; k < input_count; ++k) {
      if (block_.inputs[k] != nullptr) tile_.inputs[k] = block_.inputs[k] + start;
    }
    Sums sums;
    for (const Term* term = sum_.begin; term != sum_.end; ++term) {
      aim(*term, start);
      const Sums found = kernel_of<T>(*term, order_)(term->loss, tile_);
      // The first term has fetched the start of the next tile already.
      tile_.turn += tile_.turn == 0 ? 2 : 1;
      sums.value.high += found.value.high * term->factor.as_double;
      sums.weight.high = found.weight.high;
      for (size_t j = 0; j < wanted_count_; ++j) add_up(term, wanted_[j], start);
    }
    return sums;
  }

 private:
  FL_INLINE static bool has_result(const Term& term, size_t result) {
    return result == value || (result - grad) % most_predicted < term.predicted;
  }

  FL_INLINE void aim(const Term& term, size_t start) {
    SumScratch::Array* const arrays = &term == sum_.begin ? scratch_.totals : scratch_.latest;
    for (size_t j = 0; j < wanted_count_; ++j) {
      tile_.results[wanted_[j]] = has_result(term, wanted_[j]) ? arrays[wanted_[j]] : nullptr;
    }
    if (term.levels == nullptr) return;
    for (size_t i = 0; i < tile_.size; ++i) {
      const auto head = static_cast<size_t>(-block_.inputs[level][start + i]);
      scratch_.levels[i] = static_cast<T>(term.levels[head]);
    }
    tile_.inputs[level] = scratch_.levels;
  }

  // The first term's factor waits for the first addition, and the last goes straight to the block.
  FL_INLINE void add_up(const Term* term, size_t result, size_t start) {
    const bool is_first = term == sum_.begin;
    const bool is_last = term + 1 == sum_.end || !has_result(term[1], result);
    if (!has_result(*term, result) || (is_first && !is_last)) return;
    const bool streams = is_last && (block_.streamed & (1U << result)) != 0;
    (streams ? combine<true>
             : combine<false>)(tile_, scratch_.totals[result],
                               term <= sum_.begin + 1 ? sum_.begin->factor.as<T>() : 1,
                               is_first ? zeros : scratch_.latest[result], term->factor.as<T>(),
                               is_last ? block_.results[result] + start : scratch_.totals[result]);
  }

  const SumOfTerms& sum_;
  const Block<T>& block_;
  int order_;
  SumScratch& scratch_;
  Block<T> tile_;
  size_t wanted_[result_count] = {}, wanted_count_ = 0;
};

template <int Order>
Sums run_sum(const void* erased, const Block<T>& block) {
  Summing summing(*static_cast<const SumOfTerms*>(erased), block, Order);
  Total<Scalar<double>> values;
  Total<Scalar<double>> weights;
  for (size_t start = 0; start < block.size; start += tile_size) {
    const Sums sums = summing.tile_at(start);
    values.add(sums.value.high);
    weights.add(sums.weight.high);
    if (!__builtin_isfinite(sums.value.high + sums.weight.high)) break;
  }
  return {{values.high.number, values.low.number}, {weights.high.number, weights.low.number}};
}

constexpr LossKernels<T> table[] = {{{run_formula<0>, run_formula<1>, run_formula<2>}},
                                    {{run_sum<0>, run_sum<1>, run_sum<2>}}};

}  // namespace

constinit const LossKernels<T>* const FL_ISA::FL_TABLE = table;

}  // namespace fusedloss
