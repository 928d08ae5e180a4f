#include "bindings/members.hpp"

namespace fusedloss {
namespace {

py::handle part_of(py::handle input, Py_ssize_t which) {
  return PyTuple_GET_ITEM(input.ptr(), which);
}

bool is_interval(py::handle input) { return part_of(input, 2).ptr() == Py_True; }

void bind_each(Operand* operands, const Layout& layout, py::handle input, py::handle object) {
  PyArrayObject* const array = as_array(object);
  const auto shape = shape_of(array);
  const bool suits = std::ranges::equal(shape, shape_of(as_array(part_of(input, 0)))) &&
                     std::ranges::equal(walked_shape(input), layout.shape);
  if (!suits || (is_interval(input) ? shape.back() != 2 : shape.back() == 0)) {
    throw py::value_error("an array of members does not suit the kernel");
  }
  const ptrdiff_t stride = PyArray_STRIDES(array)[shape.size() - 1];
  for (size_t k = 0; k < arguments_from_members(input); ++k) {
    const ptrdiff_t offset = is_interval(input) && k == 1 && layout.size() != 0 ? stride : 0;
    operands[k].bind(layout, data_of<char>(object) + offset, PyArray_STRIDES(array),
                     dtype_of(array), PyArray_ISBYTESWAPPED(array));
    if (!is_interval(input)) operands[k].members = {static_cast<size_t>(shape.back()), stride};
  }
}

}  // namespace

std::span<const ptrdiff_t> walked_shape(py::handle input) {
  const auto shape =
      shape_of(as_array(PyTuple_Check(input.ptr()) ? PyTuple_GetItem(input.ptr(), 0) : input));
  if (!has_members(input)) return shape;
  if (shape.empty()) throw py::value_error("members need an axis");
  return shape.first(shape.size() - 1);
}

size_t arguments_from_members(py::handle input) { return is_interval(input) ? 2 : 3; }

void bind_members(Operand* inputs, Operand* masks, const Layout& layout, py::handle input) {
  bind_each(inputs, layout, input, part_of(input, 0));
  if (!part_of(input, 1).is_none()) bind_each(masks, layout, input, part_of(input, 1));
}

void bind_member_output(Operand* results, const Layout& layout, py::handle input, int type,
                        py::object& array) {
  if (!array) {
    // The members lie innermost or outermost, as the prediction's do.
    PyArrayObject* const like = as_array(part_of(input, 0));
    const size_t last = layout.shape.size();
    const ptrdiff_t* const own = PyArray_STRIDES(like);
    const bool outermost = last > 0 && own[layout.inner_first[0]] != 0 &&
                           std::abs(own[last]) > std::abs(own[layout.inner_first[0]]);
    const size_t itemsize = type == NPY_FLOAT ? sizeof(float) : sizeof(double);
    const auto count = static_cast<size_t>(shape_of(like)[last]);
    ptrdiff_t strides[most_axes];
    layout.dense_strides(outermost ? itemsize : itemsize * count, 0, strides);
    strides[last] = static_cast<ptrdiff_t>(outermost ? itemsize * layout.size() : itemsize);
    array = new_array(shape_of(like), strides, type);
  }
  PyArrayObject* const to = as_array(array);
  if (!PyArray_ISWRITEABLE(to) || PyArray_ISBYTESWAPPED(to) ||
      (PyArray_TYPE(to) != NPY_FLOAT && PyArray_TYPE(to) != NPY_DOUBLE)) {
    throw py::value_error("an output array does not suit the kernel");
  }
  bind_each(results, layout, input, array);
}

}  // namespace fusedloss
