#define FL_IMPORTS_NUMPY
#include <pybind11/stl.h>

#include "bindings/calls.hpp"
#include "bindings/guard.hpp"
#include "bindings/primitives.hpp"
#include "bindings/tables.hpp"
#include "platform/buffers.hpp"
#include "platform/threads.hpp"

namespace fusedloss {
namespace {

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

PYBIND11_MODULE(_core, module, pybind11::mod_gil_not_used()) {
#ifdef Py_GIL_DISABLED
  fusedloss::expect_no_gil();
#endif
  if (_import_array() < 0) throw pybind11::error_already_set();
  fusedloss::define_plans(module);
  fusedloss::define_buffers(module);
  fusedloss::define_guard(module);
  fusedloss::define_calls(module);
  fusedloss::define_design(module);
  fusedloss::define_history(module);
  fusedloss::define_states(module);
  fusedloss::define_tables(module);
  fusedloss::define_labels(module);
  fusedloss::define_shortcut(module);
  fusedloss::define_primitives(module);
  fusedloss::define_bandwidth(module);
  fusedloss::define_settings(module);
}
