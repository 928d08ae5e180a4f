// A prediction whose last axis belongs to one target: an interval's two ends, or an ensemble.
// Python passes it as (values, mask or None, whether it is an interval), and the walk leaves that
// axis out.
#pragma once

#include "bindings/arrays.hpp"

namespace fusedloss {

inline bool has_members(py::handle input) {
  return PyTuple_Check(input.ptr()) && PyTuple_GET_SIZE(input.ptr()) == 3;
}

// The shape of the walk, for such a prediction or any other.
std::span<const ptrdiff_t> walked_shape(py::handle input);

// How many predicted arguments the kernels get from it: the two ends, or an ensemble's scores.
size_t arguments_from_members(py::handle input);

// Sets that many operands, from `inputs` and from `masks` on.
void bind_members(Operand* inputs, Operand* masks, const Layout& layout, py::handle input);

// The same for a derivative by such a prediction. Makes `array` if it is null.
void bind_member_output(Operand* results, const Layout& layout, py::handle input, int type,
                        py::object& array);

}  // namespace fusedloss
