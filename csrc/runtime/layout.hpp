// The order in which a call visits its elements, and where each array keeps them.
#pragma once

#include <algorithm>
#include <span>

#include "kernels/table.hpp"

namespace fusedloss {

constexpr size_t most_axes = 64;

// Numbers the elements as a (slabs, rows, columns) array in which the rows are reduced. The axes
// are sorted by the prediction's strides first, so that the walk follows memory.
struct Layout {
  // `reduced` has a bit for each axis.
  Layout(std::span<const ptrdiff_t> extents, const ptrdiff_t* strides, uint64_t reduced,
         bool last_axis_innermost);

  [[nodiscard]] size_t size() const { return slabs * rows * columns; }
  [[nodiscard]] size_t cells() const { return slabs * columns; }
  [[nodiscard]] bool is_reduced(size_t axis) const { return ((reduced_axes >> axis) & 1U) != 0; }
  // Whether the walk is in C order.
  [[nodiscard]] bool is_natural() const;
  // The place in C order of an element of the walk.
  [[nodiscard]] size_t natural_index(size_t walked) const;
  // Strides for an array laid out along the walk, with 0 on the axes in `skipped`.
  void dense_strides(size_t itemsize, uint64_t skipped, ptrdiff_t* strides) const;

  std::span<const ptrdiff_t> shape;
  uint64_t reduced_axes;
  unsigned char inner_first[most_axes];
  size_t slabs = 1, rows = 1, columns = 1;
};

// An array as the walk meets it, with axes merged wherever memory allows.
struct Operand {
  char* data = nullptr;
  Dtype dtype = Dtype::float64;
  bool swapped = false;
  size_t ndim = 0;
  struct Axis {
    size_t extent;
    ptrdiff_t stride;
  } axes[most_axes];  // Innermost first.
  Axis members{};     // Of the ensemble that each element is, if any: see members.hpp.

  void bind(const Layout& layout, const void* start, const ptrdiff_t* strides, Dtype type,
            bool is_swapped = false);

  explicit operator bool() const { return data != nullptr; }

  // The address of these elements if they can be used as they lie, else null.
  template <class T>
  [[nodiscard]] T* in_place(size_t start, size_t size) const {
    const bool usable = dtype == (sizeof(T) == 4 ? Dtype::float32 : Dtype::float64) && !swapped &&
                        axes[0].stride == sizeof(T) && members.extent == 0;
    if (!usable || (ndim > 1 && start % axes[0].extent + size > axes[0].extent)) return nullptr;
    char* first = ndim > 1 ? address(start) : data + start * sizeof(T);
    return reinterpret_cast<uintptr_t>(first) % alignof(T) == 0 ? reinterpret_cast<T*>(first)
                                                                : nullptr;
  }

  // Covers the elements with rectangles on the two innermost axes.
  // Calls visit(address, rows, columns, elements before it).
  template <class Visit>
  void for_rectangles(size_t start, size_t size, const Visit& visit) const {
    const size_t width = axes[0].extent;
    for (size_t done = 0; done < size;) {
      const size_t index = start + done;
      const size_t columns = std::min(width - index % width, size - done);
      size_t rows = 1;
      if (columns == width && ndim > 1) {
        rows = std::min((size - done) / width, axes[1].extent - index / width % axes[1].extent);
      }
      visit(address(index), rows, columns, done);
      done += rows * columns;
    }
  }

  [[nodiscard]] char* address(size_t index) const;
};

}  // namespace fusedloss
