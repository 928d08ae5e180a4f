// Turns a column of group labels into codes.
#include "runtime/labels.hpp"

#include <cstring>

#include "bindings/calls.hpp"

namespace fusedloss {
namespace {

// A column of objects mostly repeats a few pointers, so these are tried before Python's hashing.
std::vector<size_t> factorise_objects(const Column& labels, Code* codes) {
  struct Recent {
    py::object label;  // Held, so that its address can't be reused.
    Code code = 0;
  };
  std::vector<Recent> recent(std::bit_ceil(std::clamp<size_t>(labels.size / 16, 1, 1 << 17)));
  std::vector<size_t> rows;
  const py::dict known;
  for (size_t row = 0; row < labels.size; ++row) {
    PyObject* label = nullptr;
    std::memcpy(static_cast<void*>(&label), labels.at(row), sizeof(PyObject*));
    if (label == nullptr) label = Py_None;
    Recent& seen = recent[reinterpret_cast<uintptr_t>(label) / 16 & (recent.size() - 1)];
    if (seen.label.ptr() != label) {
      seen.label = py::reinterpret_borrow<py::object>(label);
      if (PyObject* code = PyDict_GetItemWithError(known.ptr(), label)) {
        seen.code = static_cast<Code>(PyLong_AsLong(code));
      } else {
        if (PyErr_Occurred() != nullptr) throw py::error_already_set();
        seen.code = new_code(rows, row);
        known[seen.label] = seen.code;
      }
    }
    codes[row] = seen.code;
  }
  return rows;
}

py::tuple factorise_from_python(py::handle given) {
  PyArrayObject* array = as_array(given);
  const bool objects = PyArray_TYPE(array) == NPY_OBJECT;
  if (PyArray_NDIM(array) != 1 ||
      !(objects || PyArray_ISINTEGER(array) || PyArray_ISBOOL(array) || PyArray_ISSTRING(array))) {
    throw py::type_error("labels are one column of integers, strings or objects");
  }
  const Column labels{data_of<const char>(given), static_cast<size_t>(PyArray_SIZE(array)),
                      static_cast<size_t>(PyArray_ITEMSIZE(array)), PyArray_STRIDE(array, 0)};
  const py::object codes = new_array(shape_of(array), nullptr, NPY_INT32);
  std::vector<size_t> rows;
  if (objects) {
    rows = factorise_objects(labels, data_of<Code>(codes));
  } else {
    const ReleaseGilFor release(labels.size);
    rows = factorise(labels, data_of<Code>(codes));
  }
  const ptrdiff_t count[] = {std::ssize(rows)};
  const py::object examples = new_array(count, nullptr, NPY_INT64);
  std::ranges::copy(rows, data_of<int64_t>(examples));
  return py::make_tuple(codes, examples);
}

}  // namespace

void define_labels(py::module_& module) { module.def("factorise", factorise_from_python); }

}  // namespace fusedloss
