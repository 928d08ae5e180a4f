// The tile operations that know no loss. Compiled once for each instruction set (FL_ISA).
#include "kernels/convert.hpp"
#include "kernels/stretches.hpp"

namespace fusedloss {
namespace {

// Where the mask is positive or, `ByNan`, is NaN.
template <class T, bool ByNan>
void hide(const T* values, const T* mask, T* to, size_t size) {
  using V = Pack<T, 1>;
  // NOLINTNEXTLINE(misc-redundant-expression): true for NaN.
  const auto hides = [](const auto& x) { return ByNan ? x != x : x > 0.0; };
  size_t i = 0;
  for (; i + V::size <= size; i += V::size) {
    select(hides(V::load(mask + i)), V(not_a_number), V::load(values + i)).store(to + i);
  }
  for (; i < size; ++i) to[i] = hides(mask[i]) ? static_cast<T>(not_a_number) : values[i];
}

template <class T>
bool pass_missing_on(const Block<T>& given) {
  using V = Pack<T, 1>;
  const Block<T> block = given;
  if (block.size < V::size) return false;
  T* wanted[result_count];
  size_t count = 0;
  for (T* const result : block.results) {
    if (result != nullptr) wanted[count++] = result;
  }
  // NOLINTNEXTLINE(misc-redundant-expression): true for NaN.
  const auto is_nan = [](const V& x) { return x != x; };
  V unexplained = 0.0;
  for (size_t start = 0; start < block.size; start += V::size) {
    // The last vector overlaps the one before it, which does no harm.
    const size_t i = start + V::size <= block.size ? start : block.size - V::size;
    auto missing = is_nan(V::load(block.inputs[target] + i));
#pragma GCC unroll 4
    for (size_t k = prediction; k < weight; ++k) {
      if (block.inputs[k] != nullptr) missing = missing | is_nan(V::load(block.inputs[k] + i));
    }
    const V spoilt = V::load(block.results[value] + i) * 0.0;
    unexplained = unexplained + select(missing, V(0.0), spoilt);
    for (size_t k = 0; k < count; ++k) {
      select(is_nan(spoilt), V(not_a_number), V::load(wanted[k] + i)).store(wanted[k] + i);
    }
  }
  return !xsimd::any(is_nan(unexplained).lanes);
}

template <class T>
double sum(const T* values, size_t size) {
  using Step = Pack<double, 4>;
  Total<Cells> lanes;
  size_t i = 0;
  for (; i + Step::size <= size; i += Step::size) lanes.add(Step::load(values + i).folded());
  Total<Cell> total{xsimd::reduce_add(lanes.sum().lanes)};
  for (; i < size; ++i) total.add(Cell(values[i]));
  return total.sum().number;
}

template <class T>
void presence(const T* __restrict weights, T* __restrict to, size_t size) {
  for (size_t i = 0; i < size; ++i) to[i] = weights[i] > 0 ? 1 : 0;
}

// A derivative of 0 stays 0 whatever the slope, so that an element left out stays out.
template <class T>
void chain(T* __restrict grad, T* __restrict hess, const T* slope, const T* bend, size_t size) {
  for (size_t i = 0; i < size; ++i) grad[i] *= grad[i] == 0 ? 1 : slope[i];
  if (hess == nullptr) return;
  for (size_t i = 0; i < size; ++i) hess[i] *= hess[i] == 0 ? 1 : slope[i];
  if (bend == nullptr) return;
  for (size_t i = 0; i < size; ++i) hess[i] -= grad[i] * (grad[i] == 0 ? 0 : bend[i]) * grad[i];
}

// Each output gets the exclusive or of the inputs. Shorter arrays drop out of the loop.
float move_bytes(const Traffic& traffic, size_t part, size_t parts) {
  constexpr size_t floats_a_line = cache_line / sizeof(float);
  const size_t count = traffic.input_count + traffic.output_count;
  Lines own[Traffic::most_arrays];
  size_t longest = 0;
  for (size_t k = 0; k < count; ++k) {
    const Lines& all = traffic.arrays[k];
    const size_t first = all.count * part / parts;
    own[k] = {all.data + first * floats_a_line, all.count * (part + 1) / parts - first};
    longest = own[k].count > longest ? own[k].count : longest;
  }
  Batch<float> seen(0.0F);
  for (size_t i = 0; i < longest * floats_a_line; i += Batch<float>::size) {
    const size_t line = i / floats_a_line;
    Batch<float> bits(0.0F);
    size_t k = 0;
    for (; k < traffic.input_count; ++k) {
      if (line < own[k].count) bits = bits ^ Batch<float>::load_aligned(own[k].data + i);
    }
    for (; k < count; ++k) {
      if (line >= own[k].count) continue;
      traffic.stream ? stream_batch(own[k].data + i, bits) : bits.store_aligned(own[k].data + i);
    }
    seen = seen ^ bits;
  }
  float each[Batch<float>::size];
  seen.store_unaligned(each);
  float total = 0;
  for (const float lane : each) total += lane;
  return total;
}

template <template <class> class State, class T>
constexpr ReducerKernels<T> reducer{add_columns<State, T>, of_slabs<State, T>};

template <template <class> class State>
constexpr StateKernels state_kernels{
    merge<State>,
    finish<State>,
    {stretch_kernel<State, 2>(), stretch_kernel<State, 4>(), stretch_kernel<State, 8>()}};

// `Sources` are in the order of Dtype.
template <class T, class... Sources>
constexpr TileKernels<T> tile_kernels{
    .read = {{read<Sources, false, T>, read<Sources, true, T>}...},
    .write = {write<T, float>, write<T, double>},
    .repeat_each = repeat_each<T>,
    .hide = hide<T, false>,
    .hide_missing = hide<T, true>,
    .pass_missing_on = pass_missing_on<T>,
    .sum = sum<T>,
    .presence = presence<T>,
    .chain = chain<T>,
    .reducers = {reducer<Total, T>, reducer<Largest, T>, reducer<Variance, T>,
                 reducer<Covariance, T>, reducer<Count, T>},
};

template <class T>
constexpr TileKernels<T> reading =
    tile_kernels<T, Boolean, int8_t, uint8_t, int16_t, uint16_t, HalfFloat, BrainFloat, float,
                 int32_t, uint32_t, int64_t, uint64_t, double, long double>;

}  // namespace

constinit const CommonKernels FL_ISA::common{
    .single = reading<float>,
    .wide = reading<double>,
    .states = {state_kernels<Total>, state_kernels<Largest>, state_kernels<Variance>,
               state_kernels<Covariance>, state_kernels<Count>},
    .lanes = Cells::size,
    .pool = pool,
    .place = place,
    .move_bytes = move_bytes,
};

}  // namespace fusedloss
