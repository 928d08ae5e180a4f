// The calls that sweep over arrays. python/fusedloss/_core.pyi describes their arguments.
#pragma once

#include <array>

#include "bindings/arrays.hpp"
#include "bindings/names.hpp"
#include "runtime/slopes.hpp"

namespace fusedloss {

// By Input. Each is an array, a (values, mask) tuple, or null.
using Arrays = std::array<py::handle, given_input_count>;
// By Result.
using Results = std::array<py::object, result_count>;

struct Options {
  int order = 0;
  Reduction reduction = Reduction::mean;
  uint64_t reduced_axes = ~uint64_t{0};
  NanPolicy nan_policy = NanPolicy::raise;
  bool overwrite_inputs = false;
  bool doubtful = false;  // As in Outputs.
  unsigned scalars = 0;   // A bit for each predicted argument that is one number for all elements.
  const Whole* whole = nullptr;
};

const Plan& as_plan(py::handle capsule);
// Checks that an array holds the states of a plan.
States as_states(const Plan& plan, py::handle object);

// Fills the arrays that `results` holds, and makes those that it lacks. Throws a Fault.
void compute(const Plan& plan, const Arrays& arrays, const Options& options, Results& results);

// Nests the results as the public calls return them.
py::object nest(Results& results, int order, size_t predicted);

void define_plans(py::module_& module);
void define_bandwidth(py::module_& module);
void define_calls(py::module_& module);
void define_design(py::module_& module);
void define_interior(py::module_& module);
void define_history(py::module_& module);
void define_states(py::module_& module);
void define_labels(py::module_& module);
void define_shortcut(py::module_& module);

}  // namespace fusedloss
