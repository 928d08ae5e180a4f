// Gives our Python code what the kernels have: the default floating-point mode, and the memory of
// idle buffers when an allocation runs short.
#pragma once

#include "bindings/arrays.hpp"

namespace fusedloss {

// PyObject_Vectorcall, under those two conditions.
PyObject* call_guarded(PyObject* callable, PyObject* const* args, size_t flags, PyObject* keywords);

void define_guard(py::module_& module);

}  // namespace fusedloss
