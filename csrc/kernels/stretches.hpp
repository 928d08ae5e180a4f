// Adds a tile's elements to cells that they name themselves. Neighbouring elements may belong to
// any cells, so a vector holds not several elements but several statistics of one element.
#pragma once

#include "kernels/reduce.hpp"
#include "simd/lanes.hpp"

namespace fusedloss {
namespace {

// GCC sees a member's attribute too late to tell the overloads below apart.
template <size_t Width>
struct VectorOf {
  using Type [[gnu::vector_size(Width * sizeof(double))]] = double;
};

// What the states need of a Pack, for a vector that may be narrower than the widest.
template <size_t Width>
struct Lanes {
  using Vector = typename VectorOf<Width>::Type;
  using Mask = decltype(Vector{} < Vector{});
  Vector lanes;

  FL_INLINE Lanes(Vector x) : lanes(x) {}
  FL_INLINE Lanes(double x) : lanes(x - Vector{}) {}

  FL_INLINE static Lanes load(const double* from) {
    Vector x;
    __builtin_memcpy(&x, from, sizeof x);
    return x;
  }
  FL_INLINE void store(double* to) const { __builtin_memcpy(to, &lanes, sizeof lanes); }

  FL_INLINE friend Lanes operator-(Lanes a) { return -a.lanes; }
  FL_INLINE friend Lanes operator+(Lanes a, Lanes b) { return a.lanes + b.lanes; }
  FL_INLINE friend Lanes operator-(Lanes a, Lanes b) { return a.lanes - b.lanes; }
  FL_INLINE friend Lanes operator*(Lanes a, Lanes b) { return a.lanes * b.lanes; }
  FL_INLINE friend Lanes operator/(Lanes a, Lanes b) { return a.lanes / b.lanes; }
  FL_INLINE friend Mask operator<(Lanes a, Lanes b) { return a.lanes < b.lanes; }
  FL_INLINE friend Mask operator>(Lanes a, Lanes b) { return a.lanes > b.lanes; }
  FL_INLINE friend Mask operator>=(Lanes a, Lanes b) { return a.lanes >= b.lanes; }
  FL_INLINE friend Mask operator==(Lanes a, Lanes b) { return a.lanes == b.lanes; }
  FL_INLINE friend Mask operator!=(Lanes a, Lanes b) { return a.lanes != b.lanes; }
  FL_INLINE friend Lanes select(Mask m, Lanes a, Lanes b) { return m ? a.lanes : b.lanes; }
  FL_INLINE friend Lanes min(Lanes a, Lanes b) { return select(b < a, b, a); }
  FL_INLINE friend Lanes max(Lanes a, Lanes b) { return select(b > a, b, a); }
  FL_INLINE friend Lanes abs(Lanes a) { return max(a, -a); }
  FL_INLINE friend Lanes fma(Lanes a, Lanes b, Lanes c) { return a * b + c; }
  FL_INLINE friend Lanes fnma(Lanes a, Lanes b, Lanes c) { return c - a * b; }
};

// One block of the rows, element by element.
template <size_t Width>
void interleave(const double* const* given, size_t start, double* __restrict to) {
  const double* rows[Width];
  for (size_t k = 0; k < Width; ++k) rows[k] = given[k] + start;
  for (size_t i = 0; i < stretch_block; i += Width) {
    if constexpr (Width == Cells::size) {
      Cells square[Width];
#pragma GCC unroll 8
      for (size_t k = 0; k < Width; ++k) square[k] = Cells::load(rows[k] + i);
      transpose(square);
#pragma GCC unroll 8
      for (size_t k = 0; k < Width; ++k) square[k].store(to + (i + k) * Width);
    } else {
      for (size_t k = 0; k < Width * Width; ++k) to[i * Width + k] = rows[k % Width][i + k / Width];
    }
  }
}

// Totals need no interleaving: each row is summed along its stretch. It reads a vector past that.
template <size_t Width>
void add_sums(const double* const* given, const Stretches& stretches, double* table) {
  constexpr size_t longest_plain_sum = 16 * Cells::size;
  const double* rows[Width];
  for (size_t k = 0; k < Width; ++k) rows[k] = given[k];
  const auto [cells, starts, ends, count] = stretches;
  for (size_t j = 0; j < count; ++j) {
    const States cell{table + cells[j] * 2 * Width, Width};
    auto total = Total<Lanes<Width>>::load(cell);
    for (size_t first = starts[j]; first < ends[j]; first += longest_plain_sum) {
      const size_t size = ends[j] - first < longest_plain_sum ? ends[j] - first : longest_plain_sum;
      const size_t last = first + (size - 1) / Cells::size * Cells::size;
      const auto inside = in_last_vector(size);
      Cells sums[Cells::size];
#pragma GCC unroll 8
      for (size_t k = 0; k < Cells::size; ++k) {
        sums[k] = k < Width ? select(inside, Cells::load(rows[k] + last), 0.0) : Cells(0.0);
      }
      for (size_t i = first; i < last; i += Cells::size) {
#pragma GCC unroll 8
        for (size_t k = 0; k < Width; ++k) sums[k] = sums[k] + Cells::load(rows[k] + i);
      }
      double found[Cells::size];
      sum_each(sums).store(found);
      total.add(Lanes<Width>::load(found));
    }
    total.store(cell);
  }
}

template <class State>
FL_INLINE void add_to_cell(const Run<double>& run, States cell) {
  auto state = State::load(cell);
  add_in_parts(state, run);
  state.store(cell);
}

template <template <class> class State, size_t Width>
void add_stretches(const double* const* rows, const double* weights, const double* targets,
                   const Stretches& stretches, double* table) {
  using V = Lanes<Width>;
  constexpr size_t record = State<V>::fields * Width;
  const auto [cells, starts, ends, count] = stretches;
  if (std::is_same_v<State<V>, Total<V>> && ends != nullptr) {
    return add_sums<Width>(rows, stretches, table);
  }
  const size_t first = starts[0] / stretch_block * stretch_block;
  static_assert(stretch_block * Width <= partner_offset);
  alignas(cache_line) double values[partner_offset + stretch_block * Width];
  alignas(cache_line) double repeated[stretch_block * Width];
  interleave<Width>(rows, first, values);
  for (size_t i = 0; weights != nullptr && i < stretch_block; ++i) {
    V(weights[first + i]).store(repeated + i * Width);
  }
  for (size_t i = 0; targets != nullptr && i < stretch_block; ++i) {
    V(targets[first + i]).store(values + partner_offset + i * Width);
  }
  const Run<double> block{values, weights != nullptr ? repeated : nullptr, Width, 1};

  if (ends != nullptr) {
    for (size_t j = 0; j < count; ++j) {
      Run<double> run = from_element(block, (starts[j] - first) * Width);
      run.count = ends[j] - starts[j];
      add_to_cell<State<V>>(run, {table + cells[j] * record, Width});
    }
    return;
  }
  // A record of a large table takes as long to arrive as this many take to add.
  constexpr size_t ahead = 24;
  constexpr size_t bytes = record * sizeof(double);
#pragma GCC unroll 2
  for (size_t j = 0; j < count; ++j) {
    const auto later = reinterpret_cast<uintptr_t>(table) + cells[j + ahead] * bytes;
    for (size_t at = 0; at < bytes; at += cache_line) {
      __builtin_prefetch(reinterpret_cast<const void*>(later + at), 1);
    }
    add_to_cell<State<V>>(from_element(block, (starts[j] - first) * Width),
                          {table + cells[j] * record, Width});
  }
}

template <template <class> class State, size_t Width>
consteval StretchKernel stretch_kernel() {
  if constexpr (Width <= Cells::size) return add_stretches<State, Width>;
  return nullptr;
}

inline Placed place(const double* __restrict codes, const double* __restrict columns,
                    const Placement& table, size_t* __restrict places, size_t size) {
  // Adding 2⁵² leaves a whole number in the low bits, on every instruction set.
  constexpr double shift = 0x1p52;
  constexpr auto shift_bits = __builtin_bit_cast(size_t, shift);
  const Placement rule = table;
  const auto cell_at = [&]<class V>(const V& zero, size_t i) {
    const V column = columns != nullptr ? V::load(columns + i) : zero;
    return (V::load(codes + i) - rule.first) * rule.columns + column;
  };
  // In float64, since most sets have no minimum of 64-bit integers.
  using Step = Pack<double, 2>;
  Step lows = cell_at(Cell(0.0), 0).number;
  Step highs = lows;
  size_t i = 0;
  for (; i + Step::size <= size; i += Step::size) {
    const Step cells = cell_at(Step(0.0), i);
    lows = min(lows, cells);
    highs = max(highs, cells);
    const auto put = [&](const Cells& some, size_t at) {
      const auto whole = bits_of<double>((some + shift).lanes) - shift_bits;
      __builtin_memcpy(places + at, &whole, sizeof whole);
    };
    put(cells.low, i);
    put(cells.high, i + Cells::size);
  }
  double low = xsimd::reduce_min(min(lows.low, lows.high).lanes);
  double high = xsimd::reduce_max(max(highs.low, highs.high).lanes);
  for (; i < size; ++i) {
    const double cell = cell_at(Cell(0.0), i).number;
    low = cell < low ? cell : low;
    high = cell > high ? cell : high;
    places[i] = __builtin_bit_cast(size_t, cell + shift) - shift_bits;
  }
  if (low < 0 || high >= shift) return {0, ~size_t{0}, size};
  size_t runs = 1;
  for (i = 1; low != high && i < size; ++i) runs += places[i] != places[i - 1] ? 1 : 0;
  return {static_cast<size_t>(low), static_cast<size_t>(high), runs};
}

}  // namespace
}  // namespace fusedloss
