#define FL_IMPORTS_NUMPY
#include <pybind11/stl.h>

#include "bindings/calls.hpp"
#include "bindings/guard.hpp"
#include "bindings/primitives.hpp"
#include "runtime/threads.hpp"

namespace fusedloss {
namespace {

py::capsule make_statistic(std::string_view name, const std::vector<double>& parameters,
                           const std::vector<double>& levels, size_t reducer, bool root,
                           py::handle divisor) {
  if (reducer >= reducer_count) throw py::value_error("no such reducer");
  auto statistic =
      std::make_unique<Statistic>(name, parameters, levels, static_cast<Reducer>(reducer), root);
  if (!divisor.is_none()) statistic->divisor = std::make_shared<Statistic>(as_statistic(divisor));
  return {statistic.release(), statistic_capsule,
          [](void* owned) { delete static_cast<Statistic*>(owned); }};
}

void define_fault(py::module_& module) {
  static const py::handle type = py::exception<Fault>(module, "Fault").release();
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const Fault& fault) {
      const py::tuple details =
          py::make_tuple(static_cast<int>(fault.kind), static_cast<int>(fault.argument),
                         fault.index, fault.statistic);
      PyErr_SetObject(type.ptr(), details.ptr());
    }
  });
}

void define_settings(py::module_& module) {
  module.def("isas", [] {
    std::vector<std::string_view> names;
    for (const Isa& isa : available_isas()) names.push_back(isa.name);
    return names;
  });
  module.def("isa", [] { return active_isa().name; });
  module.def("use_isa", use_isa);
  module.def("has_openmp", has_openmp);
  module.def("thread_limit", thread_limit);
  module.def("set_thread_limit", set_thread_limit);
  module.def("set_local_thread_limit", set_local_thread_limit);
  module.def("describe_process", describe_process);
}

}  // namespace
}  // namespace fusedloss

PYBIND11_MODULE(_core, module) {
  if (_import_array() < 0) throw pybind11::error_already_set();
  module.def("statistic", fusedloss::make_statistic,
             pybind11::call_guard<fusedloss::DefaultFloatMode>());
  fusedloss::define_fault(module);
  fusedloss::define_buffers(module);
  fusedloss::define_guard(module);
  fusedloss::define_calls(module);
  fusedloss::define_labels(module);
  fusedloss::define_shortcut(module);
  fusedloss::define_primitives(module);
  fusedloss::define_settings(module);
}
