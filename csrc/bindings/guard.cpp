#include "bindings/guard.hpp"

#include "platform/buffers.hpp"

namespace fusedloss {
namespace {

constexpr const char* handler_capsule = "mem_handler";

// NumPy's default allocator, and the same with a second try.
PyDataMemAllocator usual;
PyObject* retrying_handler = nullptr;

template <auto Allocate, class... Arguments>
void* retrying(Arguments... arguments) {
  void* data = (usual.*Allocate)(arguments...);
  return data == nullptr && make_room() ? (usual.*Allocate)(arguments...) : data;
}

// NumPy keeps its allocator in a context variable, so no other thread or task sees the change.
bool set_handler(PyObject* handler) {
  PyObject* previous = PyDataMem_SetHandler(handler);
  Py_XDECREF(previous);
  return previous != nullptr;
}

PyObject* call_from_python(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                           PyObject* keywords) {
  if (count > 0) return call_guarded(args[0], args + 1, static_cast<size_t>(count - 1), keywords);
  PyErr_SetString(PyExc_TypeError, "the function is missing");
  return nullptr;
}

}  // namespace

// No destructor here may use Python: at exit, it ends a daemon thread by unwinding it.
PyObject* call_guarded(PyObject* callable, PyObject* const* args, size_t flags,
                       PyObject* keywords) {
  const DefaultFloatMode mode;
  PyObject* found = PyDataMem_GetHandler();
  if (found == nullptr) return nullptr;
  const bool is_usual = found == PyDataMem_DefaultHandler;
  Py_DECREF(found);
  // Either this call is inside another, or the program has an allocator of its own.
  if (!is_usual) return PyObject_Vectorcall(callable, args, flags, keywords);

  if (!set_handler(retrying_handler)) return nullptr;
  PyObject* result = PyObject_Vectorcall(callable, args, flags, keywords);
  if (result == nullptr) {
    const py::error_scope raised;
    set_handler(nullptr);
  } else if (!set_handler(nullptr)) {
    Py_CLEAR(result);
  }
  return result;
}

void define_guard(py::module_& module) {
  const void* numpys = PyCapsule_GetPointer(PyDataMem_DefaultHandler, handler_capsule);
  if (numpys == nullptr) throw py::error_already_set();
  usual = static_cast<const PyDataMem_Handler*>(numpys)->allocator;
  static PyDataMem_Handler handler{
      "fusedloss",
      1,
      {usual.ctx, retrying<&PyDataMemAllocator::malloc>, retrying<&PyDataMemAllocator::calloc>,
       retrying<&PyDataMemAllocator::realloc>, usual.free}};
  retrying_handler = py::capsule(&handler, handler_capsule).release().ptr();

  static PyMethodDef functions[] = {
      {"call_guarded",
       reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call_from_python)),
       METH_FASTCALL | METH_KEYWORDS, nullptr},
      {}};
  if (PyModule_AddFunctions(module.ptr(), functions) != 0) throw py::error_already_set();
}

}  // namespace fusedloss
