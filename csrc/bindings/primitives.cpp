#include "bindings/primitives.hpp"

#include <pybind11/numpy.h>

#include <algorithm>
#include <map>
#include <string>

#include "kernels/primitives.hpp"
#include "runtime/dispatch.hpp"

namespace fusedloss {
namespace {

namespace py = pybind11;

const PrimitiveKernels& active_primitives() {
#ifdef __x86_64__
  if (active_isa().name == "avx512") return primitives_avx512;
  return active_isa().name == "avx2" ? primitives_avx2 : primitives_sse2;
#else
  return primitives_neon;
#endif
}

// The wide type's own operations, and then the primitives.
bool apply_wide(const char* name, const Extended* values, const Extended* others, Extended* results,
                size_t size) {
  using X = Extended;
  const std::map<std::string_view, X (*)(X, X)> operations{
      {"add", [](X a, X b) { return a + b; }},
      {"subtract", [](X a, X b) { return a - b; }},
      {"multiply", [](X a, X b) { return a * b; }},
      {"divide", [](X a, X b) { return a / b; }},
      {"less", [](X a, X b) { return X(a < b); }},
      {"less_equal", [](X a, X b) { return X(a <= b); }},
      {"equal", [](X a, X b) { return X(a == b); }},
      {"power", [](X a, X b) { return pow(a, b); }},
      {"sqrt", [](X a, X) { return sqrt(a); }},
      {"round", [](X a, X) { return round(a); }},
      {"natural_log", [](X a, X) { return log(a); }},
      {"sin", [](X a, X) { return sin(a); }},
      {"float64", [](X a, X) { return X(static_cast<double>(a)); }},
      {"float32", [](X a, X) { return X(static_cast<float>(a)); }}};
  const auto found = operations.find(name);
  if (found == operations.end()) return apply_primitive<Wide>(name, values, others, results, size);
  std::transform(values, values + size, others, results, found->second);
  return true;
}

template <class T>
py::array run_primitive(PrimitiveKernel<T> kernel, const std::string& name, const py::array& values,
                        const py::array& others) {
  for (const py::array& each : {values, others}) {
    if (each.size() != values.size() || each.itemsize() != sizeof(T) ||
        (each.flags() & py::array::c_style) == 0) {
      throw py::value_error("the arrays must be contiguous, and of one size and type");
    }
  }
  py::array results(values.dtype(), values.size());
  if (!kernel(name.c_str(), static_cast<const T*>(values.data()),
              static_cast<const T*>(others.data()), static_cast<T*>(results.mutable_data()),
              static_cast<size_t>(values.size()))) {
    throw py::value_error("no primitive " + name);
  }
  return results;
}

// The dtype of `values` picks vectors of float32 or float64, or records of the wide type's fields.
py::array primitive(const std::string& name, const py::array& values, const py::array& others) {
  switch (values.dtype().char_()) {
    case 'f':
      return run_primitive<float>(active_primitives().float32, name, values, others);
    case 'd':
      return run_primitive<double>(active_primitives().float64, name, values, others);
    default:
      return run_primitive<Extended>(apply_wide, name, values, others);
  }
}

}  // namespace

void define_primitives(py::module_& module) { module.def("primitive", primitive); }

}  // namespace fusedloss
