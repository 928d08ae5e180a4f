// Products with a block of a dense matrix. Compiled once for each instruction set (FL_TABLE).
#include "kernels/design.hpp"

#include "kernels/interior_steps.hpp"
#include "kernels/vector_loops.hpp"

namespace fusedloss {
namespace {

using V = Doubles;
using Fetch = DenseBlock::Fetch;

// Independent sums that hide the latency of a multiply-add.
constexpr size_t abreast = 8;
static_assert(row_grain % abreast == 0 && abreast % lanes == 0);

FL_INLINE size_t least(size_t a, size_t b) { return a < b ? a : b; }

template <size_t Count>
FL_INLINE void clear(V (&sums)[Count]) {
#pragma GCC unroll 32
  for (V& sum : sums) sum = 0.0;
}

FL_INLINE void add_first(const V& x, double* to, size_t count) {
  store_first(x + (count >= lanes ? V::load(to) : load_first(to, count)), to, count);
}

// A row or a column, whichever is contiguous.
template <class T>
FL_INLINE const T* line(const DenseBlock& block, size_t i) {
  return static_cast<const T*>(block.data) + static_cast<ptrdiff_t>(i) * block.stride;
}

template <class T>
FL_INLINE uintptr_t address_of(const DenseBlock& block, size_t line, size_t along) {
  return reinterpret_cast<uintptr_t>(block.data) +
         (line * static_cast<size_t>(block.stride) + along) * sizeof(T);
}

template <bool Squares>
FL_INLINE V add_term(const V& x, const V& factor, const V& sum) {
  return fma(x, Squares ? x * factor : factor, sum);
}

// Where rows are contiguous. Past the last row, a group repeats it.

// The share of fetching that goes with reading a vector of each row of a group.
template <class T>
FL_INLINE void fetch_rows(const DenseBlock& block, size_t first, size_t j) {
  if (block.fetch == Fetch::none || j * sizeof(T) % cache_line != 0) return;
  const size_t row = block.fetch_from + (block.fetch == Fetch::half ? first / 2 : first);
  FL_EACH(i, abreast / 2) fetch(address_of<T>(block, row + i, j));
  if (block.fetch == Fetch::half) return;
  FL_EACH(i, abreast / 2) fetch(address_of<T>(block, row + abreast / 2 + i, j));
}

template <class T>
void predict_rows(const DenseBlock& given, const double* coef, double intercept, double* to) {
  const DenseBlock block = given;
  for (size_t first = 0; first < block.rows; first += abreast) {
    const T* rows[abreast];
    V sums[abreast];
    FL_EACH(i, abreast) {
      rows[i] = line<T>(block, least(first + i, block.rows - 1));
      sums[i] = 0.0;
    }
    for_vectors(block.columns, [&](size_t j, const auto& load) FL_INLINE_LAMBDA {
      const V centre = load(block.centre);
      const V factor = load(coef);
      fetch_rows<T>(block, first, j);
      FL_EACH(i, abreast) sums[i] = fma(load(rows[i]) - centre, factor, sums[i]);
    });
    FL_EACH(i, abreast / lanes) {
      (sum_each(sums + i * lanes) + intercept).store(to + first + i * lanes);
    }
  }
}

template <class T, bool Squares>
void add_rows(const DenseBlock& given, const double* factors, double* sums) {
  const DenseBlock block = given;
  // Short rows go down the whole block, so that no sum waits for its own store.
  if (block.columns <= 4 * lanes) {
    for_vectors(block.columns, [&](size_t j, const auto& load) FL_INLINE_LAMBDA {
      const V centre = load(block.centre);
      V parts[abreast];
      clear(parts);
      const auto add = [&](size_t row, V& part) FL_INLINE_LAMBDA {
        part = add_term<Squares>(load(line<T>(block, row)) - centre, factors[row], part);
      };
      size_t first = 0;
      for (; first + abreast <= block.rows; first += abreast) {
        fetch_rows<T>(block, first, j);
        FL_EACH(i, abreast) add(first + i, parts[i]);
      }
      for (; first < block.rows; ++first) add(first, parts[0]);
      FL_EACH(i, abreast - 1) parts[0] = parts[0] + parts[i + 1];
      add_first(parts[0], sums + j, block.columns - j);
    });
    return;
  }
  for (size_t first = 0; first < block.rows; first += abreast) {
    const T* rows[abreast];
    V factor[abreast];
    FL_EACH(i, abreast) {
      rows[i] = line<T>(block, least(first + i, block.rows - 1));
      factor[i] = factors[first + i];
    }
    for_vectors(block.columns, [&](size_t j, const auto& load) FL_INLINE_LAMBDA {
      const V centre = load(block.centre);
      V parts[2] = {0.0, 0.0};
      fetch_rows<T>(block, first, j);
      FL_EACH(i, abreast) {
        parts[i % 2] = add_term<Squares>(load(rows[i]) - centre, factor[i], parts[i % 2]);
      }
      add_first(parts[0] + parts[1], sums + j, block.columns - j);
    });
  }
}

template <class T>
void pack_rows(const DenseBlock& given, Panel to) {
  const DenseBlock block = given;
  for (size_t first = 0; first < block.rows; first += lanes) {
    const T* rows[lanes];
    FL_EACH(i, lanes) rows[i] = line<T>(block, least(first + i, block.rows - 1));
    for_vectors(block.columns, [&](size_t j, const auto& load) FL_INLINE_LAMBDA {
      const V centre = load(block.centre);
      V square[lanes];
      FL_EACH(i, lanes) square[i] = load(rows[i]) - centre;
      transpose(square);
      FL_EACH(i, lanes) {
        if (j + i < block.columns) square[i].store(to.data + (j + i) * to.stride + first);
      }
    });
  }
}

// Where columns are contiguous.

constexpr size_t columns_at_once = 6;

// Calls use(first, count as a constant) for groups of `Most` items, and for one of the rest.
template <size_t Most, class Use>
FL_INLINE void for_groups(size_t first, size_t end, const Use& use) {
  for (; first + Most <= end; first += Most) use(first, std::integral_constant<size_t, Most>{});
  if constexpr (Most > 1) for_groups<Most - 1>(first, end, use);
}

// The share of fetching that goes with reading a vector of each column of a group.
template <class T, size_t Width>
FL_INLINE void fetch_columns(const DenseBlock& block, size_t first, size_t i) {
  const size_t row = block.fetch == Fetch::half ? i / 2 : i;
  if (block.fetch == Fetch::none || row * sizeof(T) % cache_line != 0) return;
  FL_EACH(j, Width) fetch(address_of<T>(block, first + j, block.fetch_from + row));
}

template <class T>
void predict_columns(const DenseBlock& given, const double* coef, double intercept, double* to) {
  const DenseBlock block = given;
  for (size_t i = 0; i < block.rows; i += lanes) V(intercept).store(to + i);
  for_groups<columns_at_once>(0, block.columns, [&](size_t first, auto count) FL_INLINE_LAMBDA {
    constexpr size_t width = count;
    const T* columns[width];
    V centre[width];
    V factor[width];
    FL_EACH(j, width) {
      columns[j] = line<T>(block, first + j);
      centre[j] = block.centre[first + j];
      factor[j] = coef[first + j];
    }
    for_vectors(block.rows, [&](size_t i, const auto& load) FL_INLINE_LAMBDA {
      V sum = V::load(to + i);
      fetch_columns<T, width>(block, first, i);
      FL_EACH(j, width) sum = fma(load(columns[j]) - centre[j], factor[j], sum);
      sum.store(to + i);
    });
  });
}

template <class T, bool Squares>
void add_columns(const DenseBlock& given, const double* factors, double* sums) {
  const DenseBlock block = given;
  for_groups<columns_at_once>(0, block.columns, [&](size_t first, auto count) FL_INLINE_LAMBDA {
    constexpr size_t width = count;
    V parts[abreast];
    clear(parts);
    for_vectors(block.rows, [&](size_t i, const auto& load) FL_INLINE_LAMBDA {
      const V factor = V::load(factors + i);
      fetch_columns<T, width>(block, first, i);
      FL_EACH(j, width) {
        const V x = load(line<T>(block, first + j)) - block.centre[first + j];
        parts[j] = add_term<Squares>(x, factor, parts[j]);
      }
    });
    FL_EACH(j, (width + lanes - 1) / lanes) {
      add_first(sum_each(parts + j * lanes), sums + first + j * lanes, width - j * lanes);
    }
  });
}

template <class T>
void pack_columns(const DenseBlock& given, Panel to) {
  const DenseBlock block = given;
  for (size_t j = 0; j < block.columns; ++j) {
    const T* const column = line<T>(block, j);
    const V centre = block.centre[j];
    for_vectors(block.rows, [&](size_t i, const auto& load) FL_INLINE_LAMBDA {
      (load(column) - centre).store(to.data + j * to.stride + i);
    });
  }
}

// The symmetric update. Each entry is a dot product down the panel, so that vectors are full
// however few the columns. A strip of weighted columns stays in the first-level cache, and meets
// the other columns a few at a time, with a register for each pair.

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr size_t strip_width = 6, met_at_once = 4;
#else
constexpr size_t strip_width = 6, met_at_once = 2;
#endif
static_assert(strip_width <= widest_strip);

template <size_t Width, size_t Count>
FL_INLINE void add_dots(const double* strip, Panel others, size_t rows, double* corner,
                        size_t columns) {
  constexpr size_t vectors = (Width * Count + lanes - 1) / lanes;
  V sums[vectors * lanes];
  clear(sums);
  for (size_t i = 0; i < rows; i += lanes, strip += Width * lanes) {
    V other[Count];
    FL_EACH(a, Count) other[a] = V::load(others.data + a * others.stride + i);
    FL_EACH(b, Width) {
      const V weighted = V::load(strip + b * lanes);
      FL_EACH(a, Count) sums[a * Width + b] = fma(other[a], weighted, sums[a * Width + b]);
    }
  }
  double dots[vectors * lanes];
  FL_EACH(k, vectors) sum_each(sums + k * lanes).store(dots + k * lanes);
  FL_EACH(a, Count) { FL_EACH(b, Width) corner[a * columns + b] += dots[a * Width + b]; }
}

void add_gram(Panel panel, size_t rows, size_t columns, const double* factors, double* strip,
              double* matrix, Runs next) {
  const size_t steps = columns * columns / (2 * strip_width * met_at_once) + 1;
  const size_t lines_a_step = next.count * (next.bytes / cache_line + 1) / steps + 1;
  size_t fetched = 0;
  const auto fetch_some = [&] {
    for (size_t k = 0; k < lines_a_step && next.count != 0; ++k) {
      fetch(next.start + fetched);
      fetched += cache_line;
      if (fetched < next.bytes) continue;
      next = {next.start + static_cast<uintptr_t>(next.stride), next.stride, next.bytes,
              next.count - 1};
      fetched = 0;
    }
  };
  const auto from = [&](size_t j) { return Panel{panel.data + j * panel.stride, panel.stride}; };
  for_groups<strip_width>(0, columns, [&](size_t first, auto strip_columns) FL_INLINE_LAMBDA {
    constexpr size_t width = strip_columns;
    for (size_t i = 0; i < rows; i += lanes) {
      const V factor = V::load(factors + i);
      FL_EACH(b, width) {
        (V::load(from(first + b).data + i) * factor).store(strip + i * width + b * lanes);
      }
    }
    for_groups<met_at_once>(first, columns, [&](size_t j, auto count) FL_INLINE_LAMBDA {
      fetch_some();
      add_dots<width, count>(strip, from(j), rows, matrix + j * columns + first, columns);
    });
  });
}

void add(const double* from, double* to, size_t size) {
  for_vectors(size, [&](size_t i, const auto& load)
                        FL_INLINE_LAMBDA { store_first(load(to) + load(from), to + i, size - i); });
}

void multiply(const double* from, double* to, size_t size) {
  for_vectors(size, [&](size_t i, const auto& load)
                        FL_INLINE_LAMBDA { store_first(load(to) * load(from), to + i, size - i); });
}

void floor_curvatures(const double* targets, const double* predictions, const double* slopes,
                      double share, double* curvatures, size_t size) {
  for_vectors(size, [&](size_t i, const auto& load) FL_INLINE_LAMBDA {
    V lowest = 0.0;
    if (share != 0) {
      const V secant = load(slopes) * share / (load(predictions) - load(targets));
      lowest = select((secant > 0.0) & (secant < infinity), secant, lowest);
    }
    const V own = load(curvatures);
    store_first(select(own < lowest, lowest, own), curvatures + i, size - i);
  });
}

template <class T>
constexpr DenseKernels by_rows{predict_rows<T>, add_rows<T, false>, add_rows<T, true>,
                               pack_rows<T>};
template <class T>
constexpr DenseKernels by_columns{predict_columns<T>, add_columns<T, false>, add_columns<T, true>,
                                  pack_columns<T>};

}  // namespace

constinit const DesignKernels FL_TABLE{
    {{by_rows<float>, by_columns<float>}, {by_rows<double>, by_columns<double>}},
    add_gram,
    add,
    multiply,
    floor_curvatures,
    {advance, direct, correct}};

}  // namespace fusedloss
