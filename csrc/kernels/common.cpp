// The tile operations that know no loss. Compiled once for each instruction set (FL_ISA).
#include "kernels/convert.hpp"
#include "kernels/reduce.hpp"

namespace fusedloss {
namespace {

template <class T>
void hide(const T* values, const T* mask, T* to, size_t size) {
  using V = Pack<T, 1>;
  size_t i = 0;
  for (; i + V::size <= size; i += V::size) {
    select(V::load(mask + i) > 0.0, V(not_a_number), V::load(values + i)).store(to + i);
  }
  for (; i < size; ++i) to[i] = mask[i] > 0 ? static_cast<T>(not_a_number) : values[i];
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

Placed place(const double* __restrict codes, const double* __restrict columns,
             const Placement& table, size_t* __restrict places, size_t size) {
  // Adding 2⁵² leaves a whole number in the low bits, on every instruction set.
  constexpr double shift = 0x1p52;
  constexpr auto shift_bits = __builtin_bit_cast(size_t, shift);
  const auto [first, groups, width] = table;
  const auto place_of = [&](size_t i) {
    const double cell = (codes[i] - first) * width + (columns != nullptr ? columns[i] : 0);
    return __builtin_bit_cast(size_t, cell + shift) - shift_bits;
  };
  const size_t first_place = place_of(0);
  const auto last_place = static_cast<size_t>(groups * width - 1);
  size_t differences = 0;
  size_t signs = 0;
  for (size_t i = 0; i < size; ++i) {
    places[i] = place_of(i);
    differences |= places[i] ^ first_place;
    signs |= places[i] | (last_place - places[i]);
  }
  if (static_cast<ptrdiff_t>(signs) < 0) return Placed::outside;
  return differences == 0 ? Placed::together : Placed::apart;
}

template <template <class> class State, class T>
constexpr ReducerKernels<T> reducer{add_columns<State, T>, of_slabs<State, T>, scatter<State, T>};
template <class T>
constexpr ReducerKernels<T> reducer<Total, T>{add_columns<Total, T>, of_slabs<Total, T>, nullptr};

// `Sources` are in the order of Dtype.
template <class T, class... Sources>
constexpr TileKernels<T> tile_kernels{
    .read = {{read<Sources, false, T>, read<Sources, true, T>}...},
    .write = {write<T, float>, write<T, double>},
    .repeat_each = repeat_each<T>,
    .hide = hide<T>,
    .sum = sum<T>,
    .presence = presence<T>,
    .chain = chain<T>,
    .reducers = {reducer<Total, T>, reducer<Largest, T>, reducer<Variance, T>},
};

template <class T>
constexpr TileKernels<T> reading =
    tile_kernels<T, Boolean, int8_t, uint8_t, int16_t, uint16_t, HalfFloat, BrainFloat, float,
                 int32_t, uint32_t, int64_t, uint64_t, double, long double>;

}  // namespace

constinit const CommonKernels FL_ISA::common{
    .single = reading<float>,
    .wide = reading<double>,
    .states = {{merge<Total>, finish<Total>},
               {merge<Largest>, finish<Largest>},
               {merge<Variance>, finish<Variance>}},
    .pool = pool,
    .place = place,
};

}  // namespace fusedloss
