// The scales of a backtest.
#include "runtime/history.hpp"

#include "bindings/calls.hpp"

namespace fusedloss {
namespace {

template <class T>
const T* column(py::handle given, int type, ptrdiff_t size) {
  PyArrayObject* array = as_array(given);
  if (!PyArray_EquivTypenums(PyArray_TYPE(array), type) || !PyArray_ISCARRAY_RO(array) ||
      PyArray_SIZE(array) != size) {
    throw py::value_error("a column of the history or the cutoffs has the wrong type or length");
  }
  return data_of<const T>(given);
}

py::tuple naive_errors_from_python(py::handle series, py::handle times, py::handle values,
                                   size_t series_count, py::handle cutoff_series,
                                   py::handle cutoff_times, size_t season, bool omit) {
  const ptrdiff_t rows = PyArray_SIZE(as_array(series));
  const ptrdiff_t count = PyArray_SIZE(as_array(cutoff_series));
  const History history{
      column<int32_t>(series, NPY_INT32, rows), column<int32_t>(times, NPY_INT32, rows),
      column<double>(values, NPY_DOUBLE, rows), static_cast<size_t>(rows), series_count};
  const Cutoffs cutoffs{column<int32_t>(cutoff_series, NPY_INT32, count),
                        column<int32_t>(cutoff_times, NPY_INT32, count),
                        static_cast<size_t>(count)};
  const ptrdiff_t errors_shape[] = {count, sizeof(NaiveErrors) / sizeof(double)};
  const ptrdiff_t flaws_shape[] = {static_cast<ptrdiff_t>(series_count),
                                   sizeof(Flaw) / sizeof(int32_t)};
  const py::object errors = new_array(errors_shape, nullptr, NPY_DOUBLE);
  const py::object flaws = new_array(flaws_shape, nullptr, NPY_INT32);
  {
    const ReleaseGilFor release(history.rows);
    naive_errors(history, cutoffs, season, omit, data_of<NaiveErrors>(errors),
                 data_of<Flaw>(flaws));
  }
  return py::make_tuple(errors, flaws);
}

}  // namespace

void define_history(py::module_& module) {
  module.def("naive_errors", naive_errors_from_python, py::call_guard<DefaultFloatMode>());
}

}  // namespace fusedloss
