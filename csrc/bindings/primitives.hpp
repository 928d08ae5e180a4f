// The tests' way in to the math primitives.
#pragma once

#include <pybind11/pybind11.h>

namespace fusedloss {

void define_primitives(pybind11::module_& module);

}  // namespace fusedloss
