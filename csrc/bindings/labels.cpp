// Turns columns of group labels into codes.
#include "runtime/labels.hpp"

#include <bit>
#include <cmath>

#include "bindings/calls.hpp"
#include "runtime/arrow_text.hpp"

// It needs Python.h before it.
#include <datetime.h>

namespace fusedloss {
namespace {

constexpr Word sign_bit = Word{1} << 63U;

struct Strided {
  const char* data;
  size_t size, width;
  ptrdiff_t stride;

  explicit Strided(py::handle given) {
    PyArrayObject* const array = as_array(given);
    if (PyArray_NDIM(array) != 1 || PyArray_ISBYTESWAPPED(array)) {
      throw py::type_error("labels are one column, in the processor's byte order");
    }
    data = data_of<const char>(given);
    size = static_cast<size_t>(PyArray_SIZE(array));
    width = static_cast<size_t>(PyArray_ITEMSIZE(array));
    stride = PyArray_STRIDE(array, 0);
  }

  [[nodiscard]] const char* at(size_t row) const {
    return data + static_cast<ptrdiff_t>(row) * stride;
  }

  template <class T>
  [[nodiscard]] T item(size_t row) const {
    return unaligned<T>(at(row));
  }

  [[nodiscard]] PyObject* object(size_t row) const {
    auto* const found = item<PyObject*>(row);
    return found != nullptr ? found : Py_None;
  }
};

py::object new_column(size_t size, int type) {
  const ptrdiff_t shape[] = {static_cast<ptrdiff_t>(size)};
  return new_array(shape, nullptr, type);
}

template <class T, class Entries, class Convert>
py::object column_of(const Entries& entries, int type, const Convert& convert) {
  py::object column = new_column(entries.size(), type);
  std::ranges::transform(entries, data_of<T>(column), convert);
  return column;
}

std::span<Code> as_codes(py::handle given) {
  PyArrayObject* const array = as_array(given);
  if (PyArray_TYPE(array) != NPY_INT32 || PyArray_NDIM(array) != 1 || !PyArray_ISCARRAY(array)) {
    throw py::type_error("codes are a writable and contiguous column of int32");
  }
  return {data_of<Code>(given), static_cast<size_t>(PyArray_SIZE(array))};
}

template <class T>
Word to_word(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    // Adding 0 drops the sign of -0.0. Every NaN is the last word.
    const auto bits = std::bit_cast<Word>(static_cast<double>(value) + 0.0);
    return std::isnan(value) ? ~Word{0} : bits ^ (sign_bit | (0 - (bits >> 63U)));
  } else if constexpr (std::is_signed_v<T>) {
    return static_cast<Word>(int64_t{value}) ^ sign_bit;
  } else {
    return value;
  }
}

// The bits of the float64, int64 or uint64 that a word stands for.
Word from_word(Word word, int type) {
  if (type == NPY_FLOAT64) return word >= sign_bit ? word ^ sign_bit : ~word;
  return type == NPY_INT64 ? word ^ sign_bit : word;
}

template <class T>
void read_words(Strided from, size_t start, std::span<Word> words) {
  from.data = from.at(start);
  if (from.stride == sizeof(T)) {  // A loop of its own, which the compiler can vectorise.
    for (size_t i = 0; i < words.size(); ++i) words[i] = to_word(unaligned<T>(from.data, i));
  } else {
    for (size_t i = 0; i < words.size(); ++i) words[i] = to_word(from.item<T>(i));
  }
}

auto word_reader(char kind, size_t width) {
  if (kind == 'f' && width == 4) return &read_words<float>;
  if (kind == 'f' && width == 8) return &read_words<double>;
  if (kind == 'i') {
    if (width <= 2) return width == 1 ? &read_words<int8_t> : &read_words<int16_t>;
    return width == 4 ? &read_words<int32_t> : &read_words<int64_t>;
  }
  if (kind == 'u') {
    if (width <= 2) return width == 1 ? &read_words<uint8_t> : &read_words<uint16_t>;
    return width == 4 ? &read_words<uint32_t> : &read_words<uint64_t>;
  }
  throw py::type_error("numbers are integers, float32 or float64");
}

template <class Label>
auto factorise_without_gil(const LabelColumn<Label>& column, py::handle codes) {
  const ReleaseGilFor release(column.size());
  return factorise(column, data_of<Code>(codes));
}

py::tuple factorise_numbers(const py::tuple& chunks) {
  const char kind = PyArray_DESCR(as_array(chunks[0]))->kind;
  LabelColumn<Word> column;
  for (const py::handle chunk : chunks) {
    if (PyArray_DESCR(as_array(chunk))->kind != kind) throw py::type_error("chunks differ in type");
    const Strided array(chunk);
    const auto read = word_reader(kind, array.width);
    column.add_chunk(array.size,
                     [=](size_t start, std::span<Word> words) { read(array, start, words); });
  }
  const py::object codes = new_column(column.size(), NPY_INT32);
  const int type = kind == 'f' ? NPY_FLOAT64 : kind == 'i' ? NPY_INT64 : NPY_UINT64;
  const auto convert = [type](Word word) { return from_word(word, type); };
  return py::make_tuple(codes,
                        column_of<Word>(factorise_without_gil(column, codes), type, convert));
}

py::object first_rows(py::handle codes, size_t count) {
  py::object rows = new_column(count, NPY_INT64);
  find_first_rows(as_codes(codes), {data_of<int64_t>(rows), count});
  return rows;
}

struct NotText {};

// Other threads call this, so it only reads memory. The caller's GIL keeps the objects alive.
Text text_of(PyObject* object, const PyTypeObject* type) {
  if (Py_TYPE(object) != type) throw NotText();
  if (type == &PyBytes_Type) {
    return Text::of(PyBytes_AS_STRING(object), static_cast<size_t>(PyBytes_GET_SIZE(object)));
  }
  if (!PyUnicode_IS_COMPACT(object)) throw NotText();
  const size_t width = PyUnicode_KIND(object);
  return Text::of(static_cast<const char*>(PyUnicode_DATA(object)),
                  static_cast<size_t>(PyUnicode_GET_LENGTH(object)) * width, width);
}

py::object factorise_text(py::handle given) {
  const Strided array(given);
  const int type = PyArray_TYPE(as_array(given));
  const py::object codes = new_column(array.size, NPY_INT32);
  LabelColumn<Text> column;
  if (type == NPY_STRING || type == NPY_UNICODE) {
    const size_t width = type == NPY_UNICODE ? 4 : 1;
    column.add_chunk(array.size, [=](size_t row, std::span<Text> texts) {
      for (Text& text : texts) text = Text::of(array.at(row++), array.width, width);
    });
    return py::make_tuple(codes, first_rows(codes, factorise_without_gil(column, codes).size()));
  }
  if (type != NPY_OBJECT) throw py::type_error("text is strings, bytes or objects");
  const bool bytes = array.size > 0 && PyBytes_CheckExact(array.object(0));
  const PyTypeObject* const expected = bytes ? &PyBytes_Type : &PyUnicode_Type;
  column.add_chunk(array.size, [=](size_t row, std::span<Text> texts) {
    constexpr size_t ahead = 32;
    for (Text& text : texts) {
      const auto* later = array.item<const char*>(std::min(row + ahead, array.size - 1));
      __builtin_prefetch(later);
      __builtin_prefetch(later + sizeof(PyASCIIObject) + Text::most_held);
      text = text_of(array.object(row++), expected);
    }
  });
  try {
    return py::make_tuple(codes, first_rows(codes, factorise(column, data_of<Code>(codes)).size()));
  } catch (const NotText&) {
    return py::none();
  }
}

py::tuple factorise_arrow(py::handle capsule) {
  void* const stream = PyCapsule_GetPointer(capsule.ptr(), "arrow_array_stream");
  if (stream == nullptr) throw py::error_already_set();
  const ArrowText source(*static_cast<ArrowArrayStream*>(stream));
  const py::object codes = new_column(source.column().size(), NPY_INT32);
  const ByLabel<Text> texts = factorise_without_gil(source.column(), codes);
  const ptrdiff_t count = std::ssize(texts);
  const auto labels = py::reinterpret_steal<py::object>(PyArray_SimpleNew(1, &count, NPY_OBJECT));
  if (!labels) throw py::error_already_set();
  const auto make = source.is_binary() ? PyBytes_FromStringAndSize : PyUnicode_FromStringAndSize;
  for (size_t i = 0; i < texts.size(); ++i) {
    texts[std::min(i + 16, texts.size() - 1)].prefetch();
    PyObject* const label = make(texts[i].data(), static_cast<ptrdiff_t>(texts[i].bytes()));
    if (label == nullptr) throw py::error_already_set();
    data_of<PyObject*>(labels)[i] = label;
  }
  return py::make_tuple(codes, labels);
}

// To Python, the two 02:30s of the night when the clocks go back are equal.
bool is_second_of_its_hour(PyObject* label) {
  return PyDateTime_Check(label) && PyDateTime_DATE_GET_FOLD(label) != 0;
}

// A column of objects mostly repeats a few pointers, so these are tried before Python's hashing.
py::tuple factorise_objects(py::handle given) {
  struct Recent {
    py::object label;  // Held, so that its address can't be reused.
    Code code = 0;
  };
  const Strided array(given);
  if (PyArray_TYPE(as_array(given)) != NPY_OBJECT) throw py::type_error("these are not objects");
  const py::object codes = new_column(array.size, NPY_INT32);
  std::vector<Recent> recent(std::bit_ceil(std::clamp<size_t>(array.size / 16, 1, 1 << 17)));
  std::vector<int64_t> rows;
  const py::dict by_fold[2];
  for (size_t row = 0; row < array.size; ++row) {
    PyObject* const label = array.object(row);
    Recent& seen = recent[reinterpret_cast<uintptr_t>(label) / 16 & (recent.size() - 1)];
    if (seen.label.ptr() != label) {
      seen.label = py::reinterpret_borrow<py::object>(label);
      const py::dict& known = by_fold[is_second_of_its_hour(label) ? 1 : 0];
      if (PyObject* code = PyDict_GetItemWithError(known.ptr(), label)) {
        seen.code = static_cast<Code>(PyLong_AsLong(code));
      } else {
        if (PyErr_Occurred() != nullptr) throw py::error_already_set();
        seen.code = next_code(rows.size());
        rows.push_back(static_cast<int64_t>(row));
        known[seen.label] = seen.code;
      }
    }
    data_of<Code>(codes)[row] = seen.code;
  }
  return py::make_tuple(codes, column_of<int64_t>(rows, NPY_INT64, std::identity()));
}

py::object pair_codes(py::handle first, Code first_count, py::handle second, Code second_count) {
  const std::span ours = as_codes(first);
  const std::span theirs = as_codes(second);
  if (ours.size() != theirs.size() || first_count < 0 || second_count < 0) {
    throw py::value_error("these codes don't pair up");
  }
  const ByLabel<Word> pairs = [&] {
    const ReleaseGilFor release(ours.size());
    return factorise_pairs(ours, static_cast<size_t>(first_count), theirs.data(),
                           static_cast<size_t>(second_count));
  }();
  return column_of<Word>(pairs, NPY_INT64, std::identity());
}

void recode_in_place(py::handle codes, py::handle by_code) {
  const std::span old = as_codes(codes);
  const std::span table = as_codes(by_code);
  const ReleaseGilFor release(old.size());
  recode(old, table);
}

}  // namespace

void define_labels(py::module_& module) {
  PyDateTime_IMPORT;
  if (PyDateTimeAPI == nullptr) throw py::error_already_set();
  module.def("factorise", [](const py::args& chunks) { return factorise_numbers(chunks); });
  module.def("factorise_text", factorise_text);
  module.def("factorise_arrow", factorise_arrow);
  module.def("factorise_objects", factorise_objects);
  module.def("pair_codes", pair_codes);
  module.def("recode", recode_in_place);
  module.def("first_rows", first_rows);
}

}  // namespace fusedloss
