#include "bindings/arrays.hpp"

#include <chrono>
#include <thread>

#include "platform/buffers.hpp"

namespace fusedloss {

Dtype dtype_of(PyArrayObject* array) {
  const PyArray_Descr* descr = PyArray_DESCR(array);
  const int type = descr->type_num;
  const auto width = static_cast<size_t>(std::countr_zero(static_cast<size_t>(descr->elsize)));
  constexpr Dtype signed_types[] = {Dtype::int8, Dtype::int16, Dtype::int32, Dtype::int64};
  constexpr Dtype unsigned_types[] = {Dtype::uint8, Dtype::uint16, Dtype::uint32, Dtype::uint64};
  if (type == NPY_DOUBLE) return Dtype::float64;
  if (type == NPY_FLOAT) return Dtype::float32;
  if (type == NPY_HALF) return Dtype::float16;
  // On Windows NumPy has 8 bytes for it, whatever our compiler has.
  if (type == NPY_LONGDOUBLE) return descr->elsize == 8 ? Dtype::float64 : Dtype::long_double;
  if (type == NPY_BOOL) return Dtype::boolean;
  if (PyTypeNum_ISSIGNED(type)) return signed_types[width];
  if (PyTypeNum_ISUNSIGNED(type)) return unsigned_types[width];
  // NumPy has no bfloat16. It comes as a library's own dtype, or as two bytes without a type.
  if (descr->elsize == 2 && descr->kind == 'V') return Dtype::bfloat16;
  throw py::type_error("the kernels read only arrays of real numbers");
}

namespace {

// A pooled array's base object. Views keep it alive too, so a buffer in use never returns to the
// pool.
struct Owner {
  PyObject base;
  Buffer buffer;
};

PyTypeObject* owner_type = nullptr;

py::object owner_of(Buffer buffer) {
  PyObject* owner = PyType_GenericAlloc(owner_type, 0);
  if (owner == nullptr) {
    release_buffer(buffer);
    throw py::error_already_set();
  }
  reinterpret_cast<Owner*>(owner)->buffer = buffer;
  return py::reinterpret_steal<py::object>(owner);
}

void destroy_owner(PyObject* owner) {
  release_buffer(reinterpret_cast<Owner*>(owner)->buffer);
  owner_type->tp_free(owner);
  Py_DECREF(owner_type);
}

// NumPy lets an array become writable again only if its base exports writable memory.
int export_memory(PyObject* owner, Py_buffer* view, int flags) {
  const Buffer& buffer = reinterpret_cast<Owner*>(owner)->buffer;
  return PyBuffer_FillInfo(view, owner, buffer.data, static_cast<Py_ssize_t>(buffer.capacity), 0,
                           flags);
}

// NumPy makes what comes through DLPack read-only.
void prepare_output(py::handle fresh) {
  PyArrayObject* array = as_array(fresh);
  PyArray_ENABLEFLAGS(array, NPY_ARRAY_WRITEABLE);
  prefer_huge_pages(PyArray_DATA(array), static_cast<size_t>(PyArray_NBYTES(array)));
}

}  // namespace

PyArrayObject* as_array(py::handle object) {
  if (!PyArray_Check(object.ptr())) throw py::type_error("expected a NumPy array");
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

void bind(Operand& operand, const Layout& layout, py::handle array) {
  PyArrayObject* source = as_array(array);
  const auto shape = shape_of(source);
  ptrdiff_t strides[most_axes];
  bool fits = shape.empty() || shape.size() == layout.shape.size();
  for (size_t axis = 0; fits && axis < layout.shape.size(); ++axis) {
    const bool broadcast = shape.empty() || shape[axis] == 1;
    strides[axis] = broadcast ? 0 : PyArray_STRIDES(source)[axis];
    fits = broadcast || shape[axis] == layout.shape[axis];
  }
  if (!fits) throw py::value_error("an array does not broadcast to the prediction's shape");
  operand.bind(layout, PyArray_DATA(source), strides, dtype_of(source),
               PyArray_ISBYTESWAPPED(source));
}

py::object new_array(std::span<const ptrdiff_t> shape, const ptrdiff_t* strides, int type) {
  PyArray_Descr* const descr = PyArray_DescrFromType(type);
  auto descr_reference = py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(descr));
  auto bytes = static_cast<size_t>(descr->elsize);
  for (const ptrdiff_t extent : shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) throw std::bad_alloc();
  }
  if (bytes > PY_SSIZE_T_MAX) throw std::bad_alloc();
  py::object owner;
  void* data = nullptr;
  if (bytes >= smallest_pooled_buffer) {
    const Buffer buffer = acquire_buffer(bytes);
    owner = owner_of(buffer);
    data = buffer.data;
  }
  descr_reference.release();  // NumPy takes it over.
  PyObject* array =
      PyArray_NewFromDescr(&PyArray_Type, descr, static_cast<int>(shape.size()), shape.data(),
                           strides, data, owner ? NPY_ARRAY_WRITEABLE : 0, nullptr);
  if (array == nullptr) throw py::error_already_set();
  auto result = py::reinterpret_steal<py::object>(array);
  if (owner && PyArray_SetBaseObject(as_array(result), owner.release().ptr()) != 0) {
    throw py::error_already_set();
  }
  return result;
}

void define_buffers(py::module_& module) {
  PyType_Slot slots[] = {{Py_tp_dealloc, reinterpret_cast<void*>(destroy_owner)},
                         {Py_bf_getbuffer, reinterpret_cast<void*>(export_memory)},
                         {}};
  PyType_Spec spec{"fusedloss._core.Buffer", sizeof(Owner), 0,
                   Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  owner_type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
  if (owner_type == nullptr) throw py::error_already_set();
  module.def("drop_idle_buffers", drop_idle_buffers);
  module.def("prepare_output", prepare_output);
}

ReleaseGilFor::~ReleaseGilFor() {
  if (state_ == nullptr) return;
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    // At exit, Python before 3.14 ends a daemon thread here by unwinding it, which would abort the
    // process. Later versions park the thread, as this does.
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

}  // namespace fusedloss
