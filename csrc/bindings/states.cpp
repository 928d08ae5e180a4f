// The calls on states alone, once the data is gone.
#include "bindings/calls.hpp"

namespace fusedloss {
namespace {

py::object fold(py::handle capsule, py::handle array) {
  const Plan& plan = as_plan(capsule);
  const auto& statistics = plan.statistics;
  const States given = as_states(plan, array);
  const auto shape = shape_of(as_array(array));
  if (shape.size() < 2 || shape[1] == 0) throw py::value_error("there are no states to fold");
  const auto copies = static_cast<size_t>(shape[1]);
  const size_t cells = given.stride / copies;
  const size_t fields = count_fields(statistics);
  std::vector<ptrdiff_t> folded(shape.begin(), shape.end());
  folded.erase(folded.begin() + 1);
  py::object result = new_array(folded, nullptr, NPY_DOUBLE);
  const States merged{data_of<double>(result), cells};
  const Escapes escapes = for_each_batch(cells, fields * copies, [&](size_t first, size_t size) {
    const auto work = std::make_unique_for_overwrite<double[]>(fields * copies * size);
    for (size_t row = 0; row < fields * copies; ++row) {
      std::copy_n(given.data + row * cells + first, size, &work[row * size]);
    }
    fold_states(active_isa(), statistics, {work.get(), copies * size}, copies, size);
    for (size_t field = 0; field < fields; ++field) {
      std::copy_n(&work[field * copies * size], size, merged.data + field * cells + first);
    }
  });
  secure(statistics, merged, cells, escapes,
         [&] { return WideCells(statistics, given, copies, cells); });
  return result;
}

py::object finish(py::handle capsule, py::handle array, std::string_view nan_policy) {
  const Plan& plan = as_plan(capsule);
  const States states = as_states(plan, array);
  const auto given = shape_of(as_array(array));
  std::vector<ptrdiff_t> shape(given.begin(), given.end());
  shape[0] = static_cast<ptrdiff_t>(plan.poolings.size());
  py::object values = new_array(shape, nullptr, NPY_DOUBLE);
  finish_stored(active_isa(), plan.statistics, plan.poolings, states,
                named(nan_policies, nan_policy), data_of<double>(values));
  return values;
}

}  // namespace

States as_states(const Plan& plan, py::handle object) {
  PyArrayObject* array = as_array(object);
  if (PyArray_TYPE(array) != NPY_DOUBLE || !PyArray_ISCARRAY_RO(array) ||
      PyArray_NDIM(array) == 0 ||
      static_cast<size_t>(PyArray_DIM(array, 0)) != count_fields(plan.statistics)) {
    throw py::value_error("states are a C-contiguous float64 array with a row for each field");
  }
  return {data_of<double>(object),
          static_cast<size_t>(PyArray_SIZE(array) / PyArray_DIM(array, 0))};
}

void define_states(py::module_& module) {
  module.def("fold", fold, py::call_guard<DefaultFloatMode>());
  module.def("finish", finish, py::call_guard<DefaultFloatMode>());
}

}  // namespace fusedloss
