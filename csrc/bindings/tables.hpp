// The call that updates an accumulator's table.
#pragma once

#include <pybind11/pybind11.h>

namespace fusedloss {

void define_tables(pybind11::module_& module);

}  // namespace fusedloss
