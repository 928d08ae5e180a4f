// Combines a tile's values into cells, for each way that cells can lie in a tile.
#pragma once

#include "kernels/summaries.hpp"
#include "simd/pack.hpp"

namespace fusedloss {
namespace {

using Cells = Pack<double, 1>;
using Cell = Scalar<double>;

// Calls `step` with a value of the type to use, on whole vectors of cells and then on the rest.
template <class Vector = Cells, class Step>
FL_INLINE void for_cells(size_t count, const Step& step) {
  size_t i = 0;
  for (; i + Vector::size <= count; i += Vector::size) step(Vector(0.0), i);
  if constexpr (Vector::size > Cells::size) {
    for (; i + Cells::size <= count; i += Cells::size) step(Cells(0.0), i);
  }
  for (; i < count; ++i) step(Cell(0.0), i);
}

FL_INLINE States from_cell(States cells, size_t i) { return {cells.data + i, cells.stride}; }

template <class T>
FL_INLINE Run<T> from_element(const Run<T>& run, size_t i) {
  return {run.values + i, run.weights != nullptr ? run.weights + i : nullptr, run.stride,
          run.count};
}

// A run is summed plainly, so it is kept short.
template <class State, class T>
FL_INLINE void add_in_parts(State& state, const Run<T>& run) {
  constexpr size_t longest = 16;
  for (size_t i = 0; i < run.count; i += longest) {
    Run<T> part = from_element(run, i * run.stride);
    part.count = run.count - i < longest ? run.count - i : longest;
    state.add(part);
  }
}

template <template <class> class State, class T>
[[gnu::noinline]] void add_rows(const Run<T>& rows, size_t columns, States cells) {
  for_cells<Pack<double, 4>>(columns, [&]<class V>(const V&, size_t column) {
    auto state = State<V>::load(from_cell(cells, column));
    add_in_parts(state, from_element(rows, column));
    state.store(from_cell(cells, column));
  });
}

template <template <class> class State, class T>
void add_columns(const T* values, const T* weights, size_t size, size_t width, States cells) {
  const size_t rest = size % width;
  add_rows<State, T>({values, weights, width, size / width}, width, cells);
  if (rest != 0)
    add_rows<State>(from_element<T>({values, weights, width, 1}, size - rest), rest, cells);
}

// The lanes that so many elements fill in their last vector.
FL_INLINE Cells::Mask in_last_vector(size_t count) {
  static constexpr double lane_numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
  return Cells::load(lane_numbers) <= lane_numbers[(count - 1) % Cells::size];
}

// Sums a vector's worth of short rows at once. May read up to a vector past the end.
template <class T>
FL_INLINE Cells row_sums(const T* values, size_t length, const Cells::Mask& used) {
  const size_t last = (length - 1) / Cells::size * Cells::size;
  Batch<double> rows[Cells::size];
#pragma GCC unroll 8
  for (size_t k = 0; k < Cells::size; ++k) {
    rows[k] = select(used, Cells::load(values + k * length + last), 0.0).lanes;
  }
  for (size_t i = 0; i < last; i += Cells::size) {
#pragma GCC unroll 8
    for (size_t k = 0; k < Cells::size; ++k) rows[k] += Cells::load(values + k * length + i).lanes;
  }
  return xsimd::haddp(rows);
}

template <template <class> class State, class T>
void of_slabs(const T* values, const T* weights, size_t slabs, size_t rows, size_t columns,
              States cells) {
  size_t slab = 0;
  if (std::is_same_v<State<Cell>, Total<Cell>> && columns == 1) {
    const auto used = in_last_vector(rows);
    for (; slab + Cells::size <= slabs; slab += Cells::size) {
      Total<Cells>{row_sums(values + slab * rows, rows, used)}.store(from_cell(cells, slab));
    }
  }
  for (; slab < slabs; ++slab) {
    const Run<T> run = from_element<T>({values, weights, columns, rows}, slab * rows * columns);
    for_cells(columns, [&]<class V>(const V&, size_t column) {
      State<V> state;
      add_in_parts(state, from_element(run, column));
      state.store(from_cell(cells, slab * columns + column));
    });
  }
}

template <template <class> class State>
void merge(States into, States from, size_t count) {
  for_cells(count, [&]<class V>(const V&, size_t i) {
    auto state = State<V>::load(from_cell(into, i));
    state.merge(State<V>::load(from_cell(from, i)));
    state.store(from_cell(into, i));
  });
}

template <template <class> class State>
void finish(States cells, States weights, double common_weight, Finish how, double* to,
            size_t count) {
  for_cells(count, [&]<class V>(const V&, size_t i) {
    const V weight =
        weights.data != nullptr ? Total<V>::load(from_cell(weights, i)).sum() : V(common_weight);
    State<V>::load(from_cell(cells, i)).result(weight, how).store(to + i);
  });
}

inline void pool(const Pooling& given, double* above, const double* below, const double* witness,
                 size_t count) {
  const Pooling rule = given;
  for_cells(count, [&]<class V>(const V&, size_t i) {
    const auto load = [i](const double* row) { return row != nullptr ? V::load(row + i) : V(1.0); };
    rule.value(load(above), load(below), load(witness)).store(above + i);
  });
}

}  // namespace
}  // namespace fusedloss
