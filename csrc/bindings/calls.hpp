// The calls that sweep over arrays. python/fusedloss/_core.pyi describes their arguments.
#pragma once

#include <array>

#include "bindings/arrays.hpp"

namespace fusedloss {

// By Input. Each is an array, a (values, mask) tuple, or null.
using Arrays = std::array<py::handle, weight + 1>;
// By Result.
using Results = std::array<py::object, result_count>;

enum class Reduction : unsigned char { mean, sum, none };

struct Options {
  int order = 0;
  Reduction reduction = Reduction::mean;
  uint64_t reduced_axes = ~uint64_t{0};
  NanPolicy nan_policy = NanPolicy::raise;
  bool overwrite_inputs = false;
};

// Fills the arrays that `results` holds, and makes those that it lacks. Throws a Fault.
void compute(const Statistic& statistic, const Arrays& arrays, const Options& options,
             Results& results);

// Nests the results as the public calls return them.
py::object nest(Results& results, int order);

void define_calls(py::module_& module);
void define_labels(py::module_& module);
void define_shortcut(py::module_& module);

}  // namespace fusedloss
