// A loop that only moves bytes, which shows the speed that the memory allows a call.
#include <pybind11/stl.h>

#include <vector>

#include "bindings/calls.hpp"
#include "platform/threads.hpp"

namespace fusedloss {
namespace {

Lines lines_of(py::handle object, int flags) {
  PyArrayObject* const array = as_array(object);
  if (!PyArray_CHKFLAGS(array, flags) || !PyArray_ISFLOAT(array) ||
      reinterpret_cast<uintptr_t>(PyArray_DATA(array)) % cache_line != 0) {
    throw py::value_error("each array must be contiguous floats, and start on a cache line");
  }
  return {data_of<float>(object), static_cast<size_t>(PyArray_NBYTES(array)) / cache_line};
}

py::object byte_mover(const std::vector<py::object>& inputs, const std::vector<py::object>& outputs,
                      bool stream) {
  if (inputs.size() + outputs.size() > Traffic::most_arrays)
    throw py::value_error("too many arrays");
  Traffic traffic{{}, inputs.size(), outputs.size(), stream};
  Lines* next = traffic.arrays;
  for (const py::object& array : inputs) *next++ = lines_of(array, NPY_ARRAY_CARRAY_RO);
  for (const py::object& array : outputs) *next++ = lines_of(array, NPY_ARRAY_CARRAY);
  size_t lines = 0;
  for (const Lines& array : traffic.arrays) lines += array.count;

  return py::cpp_function([traffic, lines, kept_alive = py::make_tuple(inputs, outputs)] {
    constexpr size_t lines_a_task = 4096;
    const size_t tasks = lines / lines_a_task + 1;
    const auto move_bytes = active_isa().common->move_bytes;
    // A line takes about a nanosecond.
    run_tasks(tasks, static_cast<double>(lines), [&](Tasks& mine) {
      while (const auto task = mine.next()) move_bytes(traffic, *task, tasks);
      finish_streaming();
    });
  });
}

}  // namespace

void define_bandwidth(py::module_& module) { module.def("byte_mover", byte_mover); }

}  // namespace fusedloss
