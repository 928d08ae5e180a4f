// Makes plans from Python's descriptions, and words nothing: a Fault goes back as data.
#include <pybind11/stl.h>

#include "bindings/calls.hpp"
#include "runtime/composition.hpp"

namespace fusedloss {
namespace {

// This tells a plan's capsule from any other, more cheaply than a name would.
void destroy_plan(PyObject* capsule) {
  delete static_cast<Plan*>(PyCapsule_GetPointer(capsule, nullptr));
}

Statistic as_formula(py::handle program) {
  std::vector<Step> steps;
  for (const py::handle each : program.attr("steps")) {
    const auto fields = each.cast<py::tuple>();
    Step step{operation_named(fields[0].cast<std::string>())};
    if (is_constant(step.operation)) {
      step.number = py::float_(fields[1]);
    } else {
      for (size_t k = 0; k < arity(step.operation); ++k)
        step.operands[k] = fields[1 + k].cast<uint32_t>();
    }
    steps.push_back(step);
  }
  return formula_statistic(std::move(steps), program.attr("results").cast<std::vector<uint32_t>>());
}

Statistic as_statistic(py::handle described) {  // NOLINT(misc-no-recursion): sums are flat.
  if (const py::object program = described.attr("program"); !program.is_none())
    return as_formula(program);
  std::vector<std::pair<double, Statistic>> terms;
  for (const py::handle each : described.attr("terms")) {
    const auto term = each.cast<py::tuple>();
    terms.emplace_back(term[0].cast<double>(), as_statistic(term[1]));
  }
  if (!terms.empty()) return sum_statistic(std::move(terms));
  const auto numbers = [&](const char* field) {
    return described.attr(field).cast<std::vector<double>>();
  };
  return Statistic(described.attr("kernel").cast<std::string>(), numbers("parameters"),
                   numbers("levels"),
                   named(reducers, described.attr("reducer").cast<std::string>()));
}

py::capsule make_plan(const py::list& described, const py::list& poolings, const py::set& magnified,
                      bool spares_undefined, bool refuses_weightless) {
  std::vector<Statistic> statistics;
  for (const py::handle each : described) {
    statistics.push_back(as_statistic(each));
    statistics.back().magnified = magnified.contains(each);
  }
  std::vector<Pooling> rules;
  for (const py::handle each : poolings) {
    const auto position = [&](const char* field) {
      const py::object statistic = each.attr(field);
      return statistic.is_none() ? Pooling::none
                                 : described.attr("index")(statistic).cast<size_t>();
    };
    const bool correlation = !each.attr("beside").is_none();
    rules.push_back({position("above"), position("below"),
                     position(correlation ? "beside" : "witness"), each.attr("root").cast<bool>(),
                     correlation, each.attr("factor").cast<double>(),
                     each.attr("offset").cast<double>()});
  }
  auto* const plan = new Plan(std::move(statistics), std::move(rules));
  plan->spares_undefined = spares_undefined;
  plan->refuses_weightless = refuses_weightless;
  return py::capsule(plan, nullptr, destroy_plan);
}

template <class Choice, size_t N>
py::tuple names_in(const std::array<Named<Choice>, N>& known) {
  py::list names;
  for (const auto& each : known) names.append(each.name);
  return names;
}

void define_errors(py::module_& module) {
  py::register_local_exception<OutOfRange>(module, "OutOfRange", PyExc_ValueError);
  static const py::handle type = py::exception<Fault>(module, "Fault").release();
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const Fault& fault) {
      // Python lists the weights last, however many predicted arguments there are.
      const int argument = fault.argument == weight ? -1 : static_cast<int>(fault.argument);
      const py::tuple details = py::make_tuple(name_of(fault_kinds, fault.kind), argument,
                                               fault.index, fault.statistic, fault.model);
      PyErr_SetObject(type.ptr(), details.ptr());
    }
  });
}

}  // namespace

const Plan& as_plan(py::handle capsule) {
  if (!PyCapsule_CheckExact(capsule.ptr()) ||
      PyCapsule_GetDestructor(capsule.ptr()) != destroy_plan) {
    throw py::type_error("this is not a plan");
  }
  return *static_cast<const Plan*>(PyCapsule_GetPointer(capsule.ptr(), nullptr));
}

void define_plans(py::module_& module) {
  module.def("plan", make_plan, py::call_guard<DefaultFloatMode>());
  module.attr("REDUCTIONS") = names_in(reductions);
  module.attr("NAN_POLICIES") = names_in(nan_policies);
  module.attr("MOST_PREDICTED") = most_predicted;
  py::dict fields;
  for (const auto& [name, reducer] : reducers) {
    fields[py::str(name)] = fields_of[static_cast<size_t>(reducer)];
  }
  module.attr("FIELDS") = fields;
  define_errors(module);
}

}  // namespace fusedloss
