// The short path from Python. A Shortcut stands in a class in place of a method. It serves a call
// on plain arrays of one shape, or on views of such, itself, and hands any other call to the
// method, as it does any call that turns out to need an error message.
#include "bindings/calls.hpp"
#include "bindings/guard.hpp"
#include "runtime/contiguous.hpp"
#include "structmember.h"

namespace fusedloss {
namespace {

struct Shortcut {
  PyObject base;
  vectorcallfunc vectorcall;
  PyObject* method;
  PyObject* views_of;    // Gives plain arrays for other containers, or None.
  PyObject* attributes;  // For the method's name, signature and docstring.
  int order;
};

// Keyword names and literal strings are interned, so their identity tells them apart.
struct Names {
  PyObject *plan, *predicted, *sample_weight, *reduction, *nan_policy, *axis, *out;
  std::array<PyObject*, fusedloss::reductions.size()> reductions;
  std::array<PyObject*, fusedloss::nan_policies.size()> nan_policies;
} names;

bool is_plain(PyObject* object, PyArrayObject* like) {
  if (!PyArray_CheckExact(object)) return false;
  auto* array = reinterpret_cast<PyArrayObject*>(object);
  return PyArray_TYPE(array) <= NPY_DOUBLE && PyArray_NDIM(array) > 0 &&
         std::ranges::equal(shape_of(array), shape_of(like));
}

template <class Choice, size_t N>
std::array<PyObject*, N> interned(const std::array<Named<Choice>, N>& known) {
  std::array<PyObject*, N> strings{};
  for (const auto& [name, choice] : known) {
    strings[static_cast<size_t>(choice)] = PyUnicode_InternFromString(std::string(name).c_str());
  }
  return strings;
}

template <class Choice, size_t N>
bool read_choice(PyObject* given, const std::array<PyObject*, N>& known, Choice& choice) {
  const auto* const found = std::ranges::find(known, given);
  choice = static_cast<Choice>(found - known.begin());
  return found != known.end();
}

// Puts a predicted argument that came by name in its place.
bool read_named(PyObject* loss, const PyObject* name, PyObject* given, Arrays& arrays) {
  const auto known = py::reinterpret_steal<py::tuple>(PyObject_GetAttr(loss, names.predicted));
  if (!known) throw py::error_already_set();
  for (size_t k = 1; k < std::min(known.size(), most_predicted); ++k) {
    if (PyTuple_GET_ITEM(known.ptr(), k) != name || arrays[prediction + k]) continue;
    arrays[prediction + k] = given;
    return true;
  }
  return false;
}

bool read_axis(PyObject* given, const Arrays& arrays, Options& options) {
  if (!PyLong_CheckExact(given)) return false;
  int overflow = 0;
  const auto axis = PyLong_AsLongLongAndOverflow(given, &overflow);
  const int ndim = PyArray_NDIM(as_array(arrays[prediction]));
  if (overflow != 0 || axis < -ndim || axis >= ndim) return false;
  if (ndim > 1) options.reduced_axes = uint64_t{1} << (axis < 0 ? axis + ndim : axis);
  return true;
}

// Whether `out` is a dense array that plainly shares no memory with the inputs.
bool is_separate_output(PyObject* out, const Arrays& arrays) {
  const auto bytes_of = [](py::handle object) {
    return std::span(data_of<char>(object), static_cast<size_t>(PyArray_NBYTES(as_array(object))));
  };
  if (!is_plain(out, as_array(arrays[prediction])) || !PyArray_ISCARRAY(as_array(out)) ||
      PyArray_TYPE(as_array(out)) < NPY_FLOAT) {
    return false;
  }
  return std::ranges::all_of(arrays, [&, to = bytes_of(out)](py::handle input) {
    if (!input) return true;
    const auto from = bytes_of(input);
    return PyArray_IS_C_CONTIGUOUS(as_array(input)) &&
           (from.data() + from.size() <= to.data() || to.data() + to.size() <= from.data());
  });
}

bool read_keywords(PyObject* loss, PyObject* keywords, PyObject* const* given, const Plan& plan,
                   Arrays& arrays, Options& options, Results& results) {
  PyObject* out = Py_None;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(keywords); ++i) {
    const PyObject* name = PyTuple_GET_ITEM(keywords, i);
    bool understood = given[i] == Py_None && (name == names.axis || name == names.sample_weight);
    if (name == names.out) {
      out = given[i];
      understood = true;
    } else if (name == names.axis) {
      understood = understood || read_axis(given[i], arrays, options);
    } else if (name == names.reduction) {
      understood = read_choice(given[i], names.reductions, options.reduction) &&
                   (plan.is_separable || options.reduction == Reduction::mean);
    } else if (name == names.nan_policy) {
      understood = read_choice(given[i], names.nan_policies, options.nan_policy);
    } else if (is_plain(given[i], as_array(arrays[prediction]))) {
      if (name == names.sample_weight) arrays[weight] = given[i];
      understood = name == names.sample_weight || read_named(loss, name, given[i], arrays);
    }
    if (!understood) return false;
  }
  if (out == Py_None) return true;
  results[grad] = py::reinterpret_borrow<py::object>(out);
  return options.order == 1 && !arrays[prediction + 1] && is_separate_output(out, arrays);
}

// Contiguous arrays of T need no walk. False if `compute` must take the call.
template <class T>
bool compute_contiguous(const Statistic& statistic, const Arrays& arrays, Options& options,
                        Results& results) {
  constexpr int type = std::is_same_v<T, float> ? NPY_FLOAT : NPY_DOUBLE;
  auto* const like = reinterpret_cast<PyArrayObject*>(arrays[prediction].ptr());
  Block<T> block{.size = 1};
  for (const ptrdiff_t extent : shape_of(like)) block.size *= static_cast<size_t>(extent);
  if (block.size == 0) return false;
  const auto usable = [](py::handle object) {
    auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
    return PyArray_TYPE(array) == type && PyArray_ISCARRAY_RO(array);
  };
  const size_t each = statistic.predicted;
  for (size_t input = target; input <= each; ++input) {
    if (!usable(arrays[input])) return false;
    block.inputs[input] = data_of<T>(arrays[input]);
  }
  if (results[grad] && !usable(results[grad])) return false;
  const size_t touched = 1 + each + each * static_cast<size_t>(options.order);
  const bool stream = outgrows_cache(touched * block.size * sizeof(T));
  for (size_t order = 0; order < static_cast<size_t>(options.order); ++order) {
    for (size_t k = 0; k < each; ++k) {
      const size_t result = grad + order * most_predicted + k;
      if (!results[result]) results[result] = new_array(shape_of(like), nullptr, type);
      aim(block, result, data_of<T>(results[result]), stream);
    }
  }
  const double divisor = options.reduction == Reduction::mean ? static_cast<double>(block.size) : 1;
  block.scale = static_cast<T>(1 / divisor);
  const auto totals = [&] {
    const ReleaseGilFor release(block.size);
    return sum_contiguous(active_isa(), statistic, options.order, block);
  }();
  options.doubtful = !totals;
  if (!totals) return false;
  results[value] = py::float_(totals->value.sum().number / divisor);
  return true;
}

// Null if the method must take the call.
py::object serve(const Shortcut& self, PyObject* const* args, size_t count, PyObject* keywords) {
  if (count < 3) return {};
  const auto capsule = py::reinterpret_steal<py::object>(PyObject_GetAttr(args[0], names.plan));
  if (!capsule) throw py::error_already_set();
  if (capsule.is_none()) return {};
  const Plan& plan = as_plan(capsule);
  const Statistic& statistic = *plan.statistics[0];
  if ((self.order > 0 && !plan.differentiable) || count > 2 + statistic.predicted) return {};

  PyObject* const* given = args + 1;
  py::object views;
  if (!PyArray_CheckExact(args[2])) {
    views = py::reinterpret_steal<py::object>(
        PyObject_Vectorcall(self.views_of, given, count - 1, nullptr));
    if (!views) throw py::error_already_set();
    if (!PyTuple_CheckExact(views.ptr()) || py::len(views) != count - 1) return {};
    given = PySequence_Fast_ITEMS(views.ptr());
    if (!PyArray_CheckExact(given[prediction])) return {};
  }
  Arrays arrays;
  for (size_t i = 0; i + 1 < count; ++i) {
    if (!is_plain(given[i], reinterpret_cast<PyArrayObject*>(given[prediction]))) return {};
    arrays[i] = given[i];
  }
  auto* const like = reinterpret_cast<PyArrayObject*>(given[prediction]);
  Options options{.order = self.order};
  Results results;
  if (keywords != nullptr &&
      !read_keywords(args[0], keywords, args + count, plan, arrays, options, results)) {
    return {};
  }
  for (size_t k = 1; k < statistic.predicted; ++k) {
    if (!arrays[prediction + k]) return {};
  }
  const bool is_one_number =
      options.reduction != Reduction::none && options.reduced_axes == Options{}.reduced_axes;
  const bool simple =
      is_one_number && !arrays[weight] && plan.is_separable && !omits(options.nan_policy);
  const bool single = PyArray_TYPE(like) == NPY_FLOAT;
  if (simple && (single ? statistic.fits_float &&
                              compute_contiguous<float>(statistic, arrays, options, results)
                        : compute_contiguous<double>(statistic, arrays, options, results))) {
    return nest(results, self.order, statistic.predicted);
  }
  compute(plan, arrays, options, results);
  // NaN may be a mean of nothing, or infinities that cancel.
  const bool let_through = options.nan_policy == NanPolicy::propagate && !arrays[weight] &&
                           !plan.poolings[0].is_ratio() && PyArray_SIZE(like) > 0;
  const bool suspect =
      is_one_number && !let_through && std::isnan(PyFloat_AS_DOUBLE(results[value].ptr()));
  return suspect ? py::object() : nest(results, self.order, statistic.predicted);
}

[[gnu::hot]] PyObject* call(PyObject* callable, PyObject* const* args, size_t flags,
                            PyObject* keywords) {
  const auto& self = *reinterpret_cast<Shortcut*>(callable);
  try {
    const DefaultFloatMode mode;
    const auto count = static_cast<size_t>(PyVectorcall_NARGS(flags));
    if (py::object result = serve(self, args, count, keywords)) return result.release().ptr();
  } catch (const Fault&) {  // NOLINT(bugprone-empty-catch): the method words the error.
  } catch (py::error_already_set& error) {
    error.restore();
    return nullptr;
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
    return nullptr;
  }
  return call_guarded(self.method, args, flags, keywords);
}

PyObject* bind_to(PyObject* self, PyObject* instance, PyObject* /*type*/) {
  return instance == nullptr || instance == Py_None ? Py_NewRef(self)
                                                    : PyMethod_New(self, instance);
}

void destroy(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  Py_XDECREF(reinterpret_cast<Shortcut*>(object)->method);
  Py_XDECREF(reinterpret_cast<Shortcut*>(object)->views_of);
  Py_XDECREF(reinterpret_cast<Shortcut*>(object)->attributes);
  type->tp_free(object);
  Py_DECREF(type);
}

py::object make_type() {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(Shortcut, vectorcall), READONLY, nullptr},
      {"__dictoffset__", T_PYSSIZET, offsetof(Shortcut, attributes), READONLY, nullptr},
      {}};
  static PyGetSetDef properties[] = {
      {"__dict__", PyObject_GenericGetDict, nullptr, nullptr, nullptr}, {}};
  PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                         {Py_tp_descr_get, reinterpret_cast<void*>(bind_to)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                         {Py_tp_members, members},
                         {Py_tp_getset, properties},
                         {}};
  PyType_Spec spec{"fusedloss._core.Shortcut", sizeof(Shortcut), 0,
                   Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR |
                       Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   slots};
  PyObject* type = PyType_FromSpec(&spec);
  if (type == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(type);
}

}  // namespace

void define_shortcut(py::module_& module) {
  const auto intern = PyUnicode_InternFromString;
  names = {intern("_shortcut_plan"),
           intern("_predicted_names"),
           intern("sample_weight"),
           intern("reduction"),
           intern("nan_policy"),
           intern("axis"),
           intern("out"),
           interned(reductions),
           interned(nan_policies)};
  const py::object type = make_type();
  module.attr("Shortcut") = type;
  module.def("shortcut", [type = type.ptr()](const py::function& method, int order,
                                             const py::function& views_of) {
    PyObject* object = PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(type), 0);
    if (object == nullptr) throw py::error_already_set();
    auto* self = reinterpret_cast<Shortcut*>(object);
    self->vectorcall = call;
    self->method = method.inc_ref().ptr();
    self->views_of = views_of.inc_ref().ptr();
    self->order = std::clamp(order, 0, 2);
    return py::reinterpret_steal<py::object>(object);
  });
}

}  // namespace fusedloss
