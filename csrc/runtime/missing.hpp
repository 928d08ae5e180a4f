// Finds missing values ahead of a sweep, where a tile alone can't tell which elements to omit.
#pragma once

#include <memory>

#include "runtime/loader.hpp"

namespace fusedloss {

// Sets the booleans in `marks`, which may be broadcast, wherever an input is missing.
inline void mark_missing(const Data& data, size_t input, const Operand& marks) {
  const auto scratch = std::make_unique_for_overwrite<Scratch<double>>();
  Loader<double> loader(data, *scratch);
  for (size_t start = 0; start < data.layout.size(); start += tile_size) {
    const size_t size = std::min(tile_size, data.layout.size() - start);
    loader.move_to(start, size);
    const double* const values = loader.input(input);
    if (!std::isnan(loader.kernels.sum(values, size))) continue;
    marks.for_rectangles(start, size, [&](char* at, size_t rows, size_t columns, size_t done) {
      for (size_t row = 0; row < rows; ++row) {
        char* const first = at + (row > 0 ? static_cast<ptrdiff_t>(row) * marks.axes[1].stride : 0);
        for (size_t i = 0; i < columns; ++i) {
          if (!std::isnan(values[done + row * columns + i])) continue;
          first[static_cast<ptrdiff_t>(i) * marks.axes[0].stride] = 1;
        }
      }
    });
  }
}

}  // namespace fusedloss
