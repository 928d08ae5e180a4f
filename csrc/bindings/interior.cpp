// The interior point method's kernels. python/fusedloss/_core.pyi describes their arguments.
#include "bindings/calls.hpp"
#include "runtime/design.hpp"
#include "runtime/require.hpp"

namespace fusedloss {
namespace {

const InteriorKernels& kernels() { return design_kernels(active_isa()).interior; }

bool holds_doubles(PyArrayObject* array, int ndim, ptrdiff_t length) {
  return PyArray_TYPE(array) == NPY_DOUBLE && PyArray_ISCARRAY(array) &&
         PyArray_NDIM(array) == ndim && PyArray_DIM(array, 0) == length;
}

Hinges as_hinges(py::handle state) {
  PyArrayObject* const array = as_array(state);
  require(holds_doubles(array, 2, Hinges::arrays), "this is not the state of some hinges");
  const auto rows = static_cast<size_t>(PyArray_DIM(array, 1));
  return [&]<size_t... k>(std::index_sequence<k...> /*arrays*/) {
    return Hinges{(data_of<double>(state) + k * rows)..., rows};
  }(std::make_index_sequence<Hinges::arrays>{});
}

const double* by_row(const Hinges& hinges, py::handle numbers) {
  require(holds_doubles(as_array(numbers), 1, static_cast<ptrdiff_t>(hinges.rows)),
          "each hinge needs one number");
  return data_of<double>(numbers);
}

template <class Kernel, class... Arguments>
auto without_gil(Kernel kernel, const Hinges& hinges, Arguments... arguments) {
  const ReleaseGilFor release(hinges.rows);
  return kernel(hinges, arguments...);
}

py::tuple interior_advance(py::handle state, py::handle moved, double primal, double dual) {
  const Hinges hinges = as_hinges(state);
  const Standing now = without_gil(kernels().advance, hinges, by_row(hinges, moved), primal, dual);
  return py::make_tuple(now.gap, now.mass);
}

py::tuple interior_direct(py::handle state, py::handle moved) {
  const Hinges hinges = as_hinges(state);
  const Direction found = without_gil(kernels().direct, hinges, by_row(hinges, moved));
  return py::make_tuple(found.primal_share, found.dual_share, found.by_primal, found.by_dual,
                        found.by_both);
}

void interior_correct(py::handle state, double target) {
  without_gil(kernels().correct, as_hinges(state), target);
}

}  // namespace

void define_interior(py::module_& module) {
  const py::call_guard<DefaultFloatMode> in_default_mode;
  module.def("interior_advance", interior_advance, in_default_mode);
  module.def("interior_direct", interior_direct, in_default_mode);
  module.def("interior_correct", interior_correct, in_default_mode);
}

}  // namespace fusedloss
