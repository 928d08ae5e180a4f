// A tile's inputs in one working precision, converted only when something asks for them.
#pragma once

#include <cmath>

#include "runtime/job.hpp"
#include "runtime/transfer.hpp"

namespace fusedloss {

template <class T>
struct alignas(cache_line) Scratch {
  using Array = T[tile_size + longest_step];
  Array inputs[input_count], results[result_count];
  Array kept_weights, presence, levels, slope, bend, mask, spare, rival;
};

template <class T>
class Loader {
 public:
  Loader(const Data& data, Scratch<T>& room)
      : scratch(room), kernels(data.isa.tiles<T>()), data_(&data) {}

  void move_to(size_t start, size_t size) {
    start_ = start;
    size_ = size;
    std::ranges::fill(loaded_, nullptr);
    weighed_ = false;
    turns_ = 0;
  }

  // Goes on to another model, with the target and the weights that are loaded already.
  void select(const Data& model) {
    data_ = &model;
    std::fill(loaded_ + prediction, loaded_ + weight, nullptr);
    turns_ = 0;
  }

  const T* load(const Operand& operand, T* room) {
    if (const T* direct = operand.in_place<T>(start_, size_)) return direct;
    gather(kernels, operand, start_, size_, room, scratch.spare);
    return room;
  }

  // With NaN for masked elements. Null if the call has no such input.
  const T* input(size_t which) {  // NOLINT(misc-no-recursion): the target has no members.
    if (loaded_[which] == nullptr && data_->inputs[which].members.extent != 0) {
      const MemberTile<T> own = ensembles(*data_);
      auto* const to = scratch.inputs + prediction;
      if (loaded_[which] == nullptr) own.score(to[0], to[1], to[2]);  // Unless "omit_any" just has.
      std::copy_n(to, most_predicted, loaded_ + prediction);
    } else if (loaded_[which] == nullptr && data_->inputs[which]) {
      loaded_[which] = read(*data_, which, scratch.inputs[which]);
      if (which == target && data_->nan_policy == NanPolicy::omit_any) hide_unpredicted();
    }
    return loaded_[which];
  }

  MemberTile<T> ensembles(const Data& model) {  // NOLINT(misc-no-recursion)
    return {model.isa, model.inputs[prediction], model.masks[prediction], input(target), start_,
            size_};
  }

  // With 0 for omitted elements. Null if all are 1. Always in scratch, which a reducer may read
  // past.
  const T* weights() {
    if (!data_->is_weighted()) return nullptr;
    if (!weighed_) {
      static const Statistic one("one");
      Block<T> block{.size = size_, .lightest = data_->lightest<T>(), .omit = data_->omits()};
      block.inputs[weight] = input(weight);
      // The formula ignores these two, so whatever is being read anyway will do.
      block.inputs[target] = block.inputs[prediction] = input(block.omit ? target : weight);
      block.results[value] = scratch.kept_weights;
      total_weight_ = data_->isa.loss<T>(one.index, 0)(one.loss.get(), block).weight.high;
      weighed_ = true;
    }
    return scratch.kept_weights;
  }

  // NaN if a weight is invalid.
  double total_weight() {
    return weights() != nullptr ? total_weight_ : static_cast<double>(size_);
  }

  Block<T> block(const Statistic& statistic) {
    Block<T> block{.size = size_, .turn = turns_++};
    if (statistic.reducer == Reducer::total) {
      block.inputs[weight] = input(weight);
      block.lightest = data_->lightest<T>();
      block.omit = data_->omits();
    } else if (data_->is_weighted()) {
      kernels.presence(weights(), scratch.presence, size_);
      block.inputs[weight] = scratch.presence;
    }
    block.inputs[target] = input(target);
    for (size_t k = 0; k < statistic.predicted; ++k) {
      block.inputs[prediction + k] = input(prediction + k);
    }
    if (statistic.reducer == Reducer::covariance) {
      static_assert(sizeof(scratch.results[value]) == partner_offset * sizeof(T));
      std::copy_n(block.inputs[target], size_, scratch.results[value + 1]);
    }
    if (statistic.heads != Heads::none) block.inputs[level] = levels(statistic);
    if (statistic.heads == Heads::levels_and_neighbours) add_neighbours(statistic, block);
    return block;
  }

  Scratch<T>& scratch;
  const TileKernels<T>& kernels;

 private:
  const T* read(const Data& model, size_t which, T* room) {
    const T* const values = load(model.inputs[which], room);
    if (!model.masks[which]) return values;
    kernels.hide(values, load(model.masks[which], scratch.mask), room, size_);
    return room;
  }

  // An element that lacks any prediction loses its target, and is then omitted like any other.
  void hide_unpredicted() {  // NOLINT(misc-no-recursion)
    const auto hide_by = [&](const T* predicted) {
      kernels.hide_missing(loaded_[target], predicted, scratch.inputs[target], size_);
      loaded_[target] = scratch.inputs[target];
    };
    for (const Data& model : data_->with_rivals()) {
      if (model.inputs[prediction].members.extent == 0) {
        for (size_t k = prediction; k < weight && model.inputs[k]; ++k)
          hide_by(read(model, k, scratch.rival));
      } else if (&model == data_) {
        hide_by(input(prediction));
      } else {
        ensembles(model).score(scratch.rival, scratch.mask, scratch.spare);
        hide_by(scratch.rival);
      }
    }
  }

  const T* levels(const Statistic& statistic) {
    const size_t heads = statistic.levels.size();
    if (levels_of_ != &statistic) {
      ptrdiff_t strides[most_axes] = {};
      strides[data_->layout.shape.size() - 1] = sizeof(double);
      levels_.bind(data_->layout, statistic.levels.data(), strides, Dtype::float64);
      levels_of_ = &statistic;
      has_level_pattern_ = false;
    }
    // With few heads, innermost, every tile's levels are a window on one repeating pattern.
    if (heads > longest_step || levels_.axes[0].stride == 0) return load(levels_, scratch.levels);
    if (!has_level_pattern_) {
      const size_t length = std::min(tile_size + heads - 1, data_->layout.size());
      gather(kernels, levels_, 0, length, scratch.levels, scratch.spare);
      has_level_pattern_ = true;
    }
    return scratch.levels + start_ % heads;
  }

  // The heads are innermost, so neighbouring heads are neighbours in the walk.
  void add_neighbours(const Statistic& statistic, Block<T>& block) {
    const size_t heads = statistic.levels.size();
    const size_t first_head = start_ % heads;
    const auto read_one = [&](size_t index, T* to) {
      T element[longest_step];
      gather(kernels, data_->inputs[prediction], index, 1, element, scratch.spare);
      *to = element[0];
    };
    T* const after = scratch.inputs[next];
    T* const before = scratch.inputs[previous];
    std::copy_n(block.inputs[prediction] + 1, size_ - 1, after);
    std::copy_n(block.inputs[prediction], size_ - 1, before + 1);
    if ((start_ + size_) % heads != 0) read_one(start_ + size_, after + size_ - 1);
    if (first_head != 0) read_one(start_ - 1, before);
    constexpr T none = std::numeric_limits<T>::infinity();
    for (size_t i = heads - 1 - first_head; i < size_; i += heads) after[i] = none;
    for (size_t i = (heads - first_head) % heads; i < size_; i += heads) before[i] = -none;
    block.inputs[next] = after;
    block.inputs[previous] = before;
  }

  const Data* data_;
  size_t start_ = 0, size_ = 0;
  const T* loaded_[given_input_count] = {};
  unsigned turns_ = 0;
  bool weighed_ = false;
  double total_weight_ = 0;
  const Statistic* levels_of_ = nullptr;
  Operand levels_;
  bool has_level_pattern_ = false;
};

}  // namespace fusedloss
