// NumPy arrays, as the runtime sees them.
#pragma once

#include <pybind11/pybind11.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL fusedloss_numpy_api
#ifndef FL_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "platform/float_mode.hpp"
#include "runtime/job.hpp"

namespace fusedloss {

namespace py = pybind11;

static_assert(std::is_same_v<npy_intp, ptrdiff_t>);

// Throws a TypeError for anything but an array.
PyArrayObject* as_array(py::handle object);

// Throws a TypeError for anything but real numbers.
Dtype dtype_of(PyArrayObject* array);

inline std::span<const ptrdiff_t> shape_of(PyArrayObject* array) {
  return {PyArray_DIMS(array), static_cast<size_t>(PyArray_NDIM(array))};
}

template <class T>
T* data_of(py::handle array) {
  return static_cast<T*>(PyArray_DATA(reinterpret_cast<PyArrayObject*>(array.ptr())));
}

// Axes of length 1, and all axes of a 0-d array, are broadcast.
void bind(Operand& operand, const Layout& layout, py::handle array);

// Null strides mean C order. All but tiny arrays come from the buffer pool.
py::object new_array(std::span<const ptrdiff_t> shape, const ptrdiff_t* strides, int type);

void define_buffers(py::module_& module);

// Releasing the GIL costs as much as a small call, and can cost a whole switch interval to regain.
class ReleaseGilFor {
 public:
  explicit ReleaseGilFor(size_t elements) {
    constexpr size_t worthwhile = 16384;
    if (elements >= worthwhile) state_ = PyEval_SaveThread();
  }
  ReleaseGilFor(const ReleaseGilFor&) = delete;
  ReleaseGilFor& operator=(const ReleaseGilFor&) = delete;
  ~ReleaseGilFor();

 private:
  PyThreadState* state_ = nullptr;
};

}  // namespace fusedloss
