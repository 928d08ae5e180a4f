#include "runtime/layout.hpp"

#include <cstdlib>
#include <functional>

namespace fusedloss {
namespace {

// A stable sort that allocates nothing.
template <class Key>
void insertion_sort(std::span<unsigned char> axes, const Key& key) {
  for (size_t i = 1; i < axes.size(); ++i) {
    for (size_t j = i; j > 0 && key(axes[j]) < key(axes[j - 1]); --j)
      std::swap(axes[j], axes[j - 1]);
  }
}

}  // namespace

Layout::Layout(std::span<const ptrdiff_t> extents, const ptrdiff_t* strides, uint64_t reduced,
               bool last_axis_innermost)
    : shape(extents), reduced_axes(reduced) {
  const std::span axes(inner_first, shape.size());
  bool broadcast = false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    axes[shape.size() - 1 - axis] = static_cast<unsigned char>(axis);
    broadcast = broadcast || (shape[axis] > 1 && strides[axis] == 0);
  }
  if (!broadcast) {
    insertion_sort(axes.subspan(last_axis_innermost ? 1 : 0),
                   [&](size_t axis) { return std::abs(strides[axis]); });
  }

  // The kept axes inside every reduced one are the columns, and the other kept axes the slabs.
  const auto first_row_axis =
      std::ranges::find_if(axes, [&](size_t axis) { return is_reduced(axis) && shape[axis] != 1; });
  const auto column_axes = static_cast<size_t>(first_row_axis - axes.begin());
  const size_t inner = column_axes == axes.size() ? 0 : column_axes;
  if (first_row_axis != axes.end()) {
    insertion_sort(axes.subspan(inner), [&](size_t axis) { return !is_reduced(axis); });
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    size_t& kept = i < inner ? columns : slabs;
    (is_reduced(axes[i]) ? rows : kept) *= static_cast<size_t>(shape[axes[i]]);
  }
}

bool Layout::is_natural() const {
  return std::ranges::is_sorted(std::span(inner_first, shape.size()), std::greater{});
}

size_t Layout::natural_index(size_t walked) const {
  size_t along[most_axes] = {};
  for (const size_t axis : std::span(inner_first, shape.size())) {
    along[axis] = walked % static_cast<size_t>(shape[axis]);
    walked /= static_cast<size_t>(shape[axis]);
  }
  size_t index = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    index = index * static_cast<size_t>(shape[axis]) + along[axis];
  }
  return index;
}

void Layout::dense_strides(size_t itemsize, uint64_t skipped, ptrdiff_t* strides) const {
  auto stride = static_cast<ptrdiff_t>(itemsize);
  for (const size_t axis : std::span(inner_first, shape.size())) {
    const bool skip = ((skipped >> axis) & 1U) != 0;
    strides[axis] = skip ? 0 : stride;
    if (!skip) stride *= std::max<ptrdiff_t>(shape[axis], 1);
  }
}

void Operand::bind(const Layout& layout, const void* start, const ptrdiff_t* strides, Dtype type,
                   bool is_swapped) {
  data = static_cast<char*>(const_cast<void*>(start));
  dtype = type;
  swapped = is_swapped;
  ndim = 0;
  for (const size_t axis : std::span(layout.inner_first, layout.shape.size())) {
    const auto extent = static_cast<size_t>(layout.shape[axis]);
    if (extent == 1) continue;
    Axis* inner = ndim > 0 ? &axes[ndim - 1] : nullptr;
    if (inner != nullptr &&
        strides[axis] == inner->stride * static_cast<ptrdiff_t>(inner->extent)) {
      inner->extent *= extent;
    } else {
      axes[ndim++] = {extent, strides[axis]};
    }
  }
  if (ndim == 0) axes[ndim++] = {1, 0};
}

char* Operand::address(size_t index) const {
  char* at = data;
  for (const Axis& axis : std::span(axes, ndim - 1)) {
    at += static_cast<ptrdiff_t>(index % axis.extent) * axis.stride;
    index /= axis.extent;
  }
  return at + static_cast<ptrdiff_t>(index) * axes[ndim - 1].stride;
}

}  // namespace fusedloss
