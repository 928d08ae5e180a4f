// Reads a stretch of the walk from any operand into contiguous scratch, and writes one back.
#pragma once

#include "runtime/layout.hpp"

namespace fusedloss {

// Shorter rows than this go column by column, which makes fewer and longer loops.
constexpr size_t short_row = 16;

// `spare` is a second scratch array.
template <class T>
void gather(const TileKernels<T>& kernels, const Operand& from, size_t start, size_t size, T* to,
            T* spare) {
  const auto read = kernels.read[static_cast<size_t>(from.dtype)][from.swapped ? 1 : 0];
  const ptrdiff_t inner = from.axes[0].stride;
  from.for_rectangles(start, size, [&](const char* at, size_t rows, size_t columns, size_t done) {
    T* const corner = to + done;
    const ptrdiff_t outer = rows > 1 ? from.axes[1].stride : 0;
    if (inner == 0) {
      read(at, outer, spare, 1, rows);
      kernels.repeat_each(spare, rows, columns, corner);
    } else if (outer == 0) {
      read(at, inner, corner, 1, columns);
      for (size_t filled = columns; filled < rows * columns; filled *= 2) {
        std::copy_n(corner, std::min(filled, rows * columns - filled), corner + filled);
      }
    } else if (columns < short_row || (columns < rows && std::abs(outer) < std::abs(inner))) {
      for (size_t i = 0; i < columns; ++i) {
        read(at + static_cast<ptrdiff_t>(i) * inner, outer, corner + i, columns, rows);
      }
    } else {
      for (size_t i = 0; i < rows; ++i) {
        read(at + static_cast<ptrdiff_t>(i) * outer, inner, corner + i * columns, 1, columns);
      }
    }
  });
}

template <class T>
void scatter(const TileKernels<T>& kernels, const T* from, const Operand& to, size_t start,
             size_t size, bool stream) {
  const auto write = kernels.write[to.dtype == Dtype::float32 ? 0 : 1];
  to.for_rectangles(start, size, [&](char* at, size_t rows, size_t columns, size_t done) {
    const ptrdiff_t outer = rows > 1 ? to.axes[1].stride : 0;
    for (size_t i = 0; i < rows; ++i) {
      write(from + done + i * columns, at + static_cast<ptrdiff_t>(i) * outer, to.axes[0].stride,
            columns, stream);
    }
  });
}

}  // namespace fusedloss
