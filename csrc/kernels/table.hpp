// All that an instruction set offers the runtime: constant tables of function pointers.
#pragma once

#include <cstdint>

#include "kernels/pooling.hpp"
#include "losses/arguments.hpp"

namespace fusedloss {

// A tile's inputs and results stay in the first-level cache together.
constexpr size_t tile_size = 1024;
// The most elements that a kernel takes in one step, and so the room after a scratch array.
constexpr size_t longest_step = 128;
// The longest row that `of_slabs` sums in one go.
constexpr size_t longest_row = 256;

// A contiguous run of elements. Arrays that a call has no use for are null.
template <class T>
struct Block {
  const T* inputs[input_count] = {};
  T* results[result_count] = {};
  size_t size = 0;
  T scale = 1;            // Multiplies the derivatives.
  T lightest = 0;         // A weight below this is invalid.
  bool omit = false;      // Elements whose target is NaN weigh 0.
  unsigned turn = 0;      // How many kernels have read this tile already.
  unsigned streamed = 0;  // A bit for each result that is written past the cache.
};

// A compensated sum over the block's tiles.
struct TwoPart {
  double high = 0, low = 0;
};

// `weight` is set only if the block has weights or omits, and is NaN if a weight is invalid.
// A block of several tiles stops after the first one whose sums are not finite.
struct Sums {
  TwoPart value, weight;
};

template <class T>
using LossKernel = Sums (*)(const void* loss, const Block<T>& block);

// By the order of the highest derivative.
template <class T>
struct LossKernels {
  LossKernel<T> by_order[3];
};

enum class Dtype : unsigned char {
  boolean,
  int8,
  uint8,
  int16,
  uint16,
  float16,
  bfloat16,
  float32,
  // float32 doesn't hold the rest.
  int32,
  uint32,
  int64,
  uint64,
  float64,
  long_double,
};
constexpr size_t dtype_count = static_cast<size_t>(Dtype::long_double) + 1;

// How a cell's elements combine. A cell is one entry of a reduced result.
enum class Reducer : unsigned char { total, largest, variance, covariance, count };
constexpr size_t reducer_count = 5;
constexpr size_t fields_of[reducer_count] = {2, 1, 6, 8, 2};

// A covariance pairs each value with its target, which lies this far after it: in the next array of
// the scratch.
constexpr size_t partner_offset = tile_size + longest_step;

// The states of a row of cells: field f of cell c is at data[f·stride + c]. Zeros are empty cells.
struct States {
  double* data;
  size_t stride;
};

enum class Finish : unsigned char { sum, mean };

// A total's values come already weighted. The other reducers take the weights beside them, or null.
template <class T>
struct ReducerKernels {
  // Adds element i to cell i mod width.
  void (*add_columns)(const T* values, const T* weights, size_t size, size_t width, States cells);
  // Sets the cells from a (slabs, rows, columns) array, reduced over its rows.
  void (*of_slabs)(const T* values, const T* weights, size_t slabs, size_t rows, size_t columns,
                   States cells);
};

// Parts of one block of a tile, each in one cell. `cells` may be read up to a block past its end.
struct Stretches {
  const size_t* cells;
  const uint32_t* starts;
  const uint32_t* ends;  // Null if each is one element.
  size_t count;
};
constexpr size_t stretch_block = 128;
constexpr size_t most_lanes = 8;

// Adds each of several rows of values, a vector longer than a tile, to its own lane of the cells.
// The table is (cells, fields, lanes). Only a covariance has `targets`.
using StretchKernel = void (*)(const double* const* rows, const double* weights,
                               const double* targets, const Stretches& stretches, double* table);

struct StateKernels {
  void (*merge)(States into, States from, size_t count);
  // `weights` are totals, or null if every cell weighs `common_weight`.
  void (*finish)(States cells, States weights, double common_weight, Finish how, double* to,
                 size_t count);
  // For 2, 4 and 8 lanes, as far as a vector holds them.
  StretchKernel add_stretches[3];
};

template <class T>
struct TileKernels {
  // By dtype, and whether its bytes are swapped. `stride` is in bytes, `step` in elements.
  void (*read[dtype_count][2])(const char* from, ptrdiff_t stride, T* to, size_t step, size_t size);
  // To float32, and to float64.
  void (*write[2])(const T* from, char* to, ptrdiff_t stride, size_t size, bool stream);
  void (*repeat_each)(const T* from, size_t size, size_t times, T* to);
  // Puts NaN where `mask` isn't 0.
  void (*hide)(const T* values, const T* mask, T* to, size_t size);
  // Puts NaN where `others` has it.
  void (*hide_missing)(const T* values, const T* others, T* to, size_t size);
  // Makes every result NaN where a missing input has spoilt the value. False if some other value
  // is not finite, or the block is too short.
  bool (*pass_missing_on)(const Block<T>& block);
  double (*sum)(const T* values, size_t size);
  // 1 where the weight is positive, else 0.
  void (*presence)(const T* weights, T* to, size_t size);
  // The chain rule for f(sum): `slope` is f′ and `bend`, if given, is −f″/f′².
  void (*chain)(T* grad, T* hess, const T* slope, const T* bend, size_t size);
  ReducerKernels<T> reducers[reducer_count];
};

// A (groups, columns) table whose first group has the code `first`.
struct Placement {
  double first, columns;
};
// The cells that a tile meets, and how many runs of one cell it has. A code below `first` is high.
struct Placed {
  size_t lowest, highest, runs;
};

// Whole cache lines.
struct Lines {
  float* data;
  size_t count;
};

struct Traffic {
  static constexpr size_t most_arrays = 16;
  Lines arrays[most_arrays];  // The inputs, and then the outputs.
  size_t input_count, output_count;
  bool stream;
};

struct CommonKernels {
  TileKernels<float> single;
  TileKernels<double> wide;
  StateKernels states[reducer_count];
  size_t lanes;  // Of float64, in a vector.
  // Applies the rule to finished statistics, in place of the first. The others may be null.
  void (*pool)(const Pooling& rule, double* above, const double* below, const double* witness,
               size_t count);
  // Finds each element's cell in a table. `columns` may be null.
  Placed (*place)(const double* codes, const double* columns, const Placement& table,
                  size_t* places, size_t size);
  // Reads and writes one of `parts` of each array. Returns a number that depends on all it read.
  float (*move_bytes)(const Traffic& traffic, size_t part, size_t parts);
};

// Each of these is defined by the objects built for one instruction set.
#define FL_DECLARE_KERNELS(isa)                          \
  namespace isa {                                        \
  extern const LossKernels<float>* const losses_float;   \
  extern const LossKernels<double>* const losses_double; \
  extern const CommonKernels common;                     \
  }

#ifdef __x86_64__
FL_DECLARE_KERNELS(avx512)
FL_DECLARE_KERNELS(avx2)
FL_DECLARE_KERNELS(sse2)
#else
FL_DECLARE_KERNELS(neon)
#endif

}  // namespace fusedloss
