#include "bindings/primitives.hpp"

#include <pybind11/numpy.h>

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

template <class T>
py::array run_primitive(PrimitiveKernel<T> kernel, const std::string& name,
                        const py::array_t<T, py::array::c_style>& values,
                        const py::array_t<T, py::array::c_style>& others) {
  if (values.size() != others.size()) throw py::value_error("the arrays differ in size");
  py::array_t<T> results(values.size());
  if (!kernel(name.c_str(), values.data(), others.data(), results.mutable_data(),
              static_cast<size_t>(values.size()))) {
    throw py::value_error("no primitive " + name);
  }
  return results;
}

// The dtype of `values` picks vectors of float32 or float64, or the wide type.
py::array primitive(const std::string& name, const py::array& values, const py::array& others) {
  switch (values.dtype().char_()) {
    case 'f':
      return run_primitive<float>(active_primitives().float32, name, values, others);
    case 'd':
      return run_primitive<double>(active_primitives().float64, name, values, others);
    default:
      return run_primitive<long double>(apply_primitive<Wide>, name, values, others);
  }
}

}  // namespace

void define_primitives(py::module_& module) { module.def("primitive", primitive); }

}  // namespace fusedloss
