// The passes over a design matrix. python/fusedloss/_core.pyi describes their arguments.
#include <pybind11/stl.h>

#include "bindings/calls.hpp"
#include "runtime/linear.hpp"
#include "runtime/require.hpp"

namespace fusedloss {
namespace {

size_t length_of(PyArrayObject* array, int axis) {
  return static_cast<size_t>(PyArray_DIM(array, axis));
}

bool is_plain(PyArrayObject* array, int ndim) {
  return PyArray_NDIM(array) == ndim && PyArray_ISCARRAY_RO(array);
}

bool holds_floats(PyArrayObject* array) {
  return PyArray_TYPE(array) == NPY_DOUBLE || PyArray_TYPE(array) == NPY_FLOAT;
}

Matrix as_dense(PyArrayObject* array) {
  constexpr const char* unsuitable = "X is no longer a matrix that the kernels read in place";
  require(PyArray_NDIM(array) == 2 && holds_floats(array) && PyArray_ISBEHAVED_RO(array),
          unsuitable);
  const ptrdiff_t itemsize = PyArray_ITEMSIZE(array);
  const auto is_contiguous = [&](int axis) {
    return PyArray_STRIDE(array, axis) == itemsize || length_of(array, axis) <= 1 ||
           PyArray_SIZE(array) == 0;
  };
  require(is_contiguous(0) || is_contiguous(1), unsuitable);
  const bool by_columns = is_contiguous(0) && (length_of(array, 0) > 1 || !is_contiguous(1));
  return {.rows = length_of(array, 0),
          .columns = length_of(array, 1),
          .values = PyArray_DATA(array),
          .is_double = PyArray_TYPE(array) == NPY_DOUBLE,
          .by_columns = by_columns,
          .stride = PyArray_STRIDE(array, by_columns ? 1 : 0) / itemsize};
}

Matrix as_sparse(const py::tuple& parts) {
  PyArrayObject* const values = as_array(parts[0]);
  PyArrayObject* const indices = as_array(parts[1]);
  PyArrayObject* const starts = as_array(parts[2]);
  const auto rows = parts[3].cast<size_t>();
  const ptrdiff_t index_size = PyArray_ITEMSIZE(indices);
  require(is_plain(values, 1) && is_plain(indices, 1) && is_plain(starts, 1) &&
              holds_floats(values) && PyArray_ISSIGNED(indices) && PyArray_ISSIGNED(starts) &&
              index_size >= 4 && PyArray_ITEMSIZE(starts) == index_size,
          "X is a malformed sparse matrix: its arrays have the wrong types");
  require(length_of(starts, 0) == rows + 1 && length_of(values, 0) == length_of(indices, 0),
          "X is a malformed sparse matrix: its arrays have the wrong lengths");
  return {.rows = rows,
          .columns = parts[4].cast<size_t>(),
          .values = PyArray_DATA(values),
          .is_double = PyArray_TYPE(values) == NPY_DOUBLE,
          .starts = PyArray_DATA(starts),
          .indices = PyArray_DATA(indices),
          .has_wide_indices = index_size == 8,
          .stored = length_of(values, 0)};
}

const double* as_doubles(py::handle object, int ndim, size_t last_length) {
  PyArrayObject* const array = as_array(object);
  require(is_plain(array, ndim) && PyArray_TYPE(array) == NPY_DOUBLE &&
              length_of(array, ndim - 1) == last_length,
          "the coefficients or the centre do not suit the columns of X");
  return data_of<double>(object);
}

Matrix as_matrix(py::handle given, bool intercept, py::handle centre) {
  Matrix matrix =
      PyTuple_Check(given.ptr()) ? as_sparse(given.cast<py::tuple>()) : as_dense(as_array(given));
  matrix.intercept = intercept;
  if (centre.is_none()) return matrix;
  require(!matrix.is_sparse(), "a sparse matrix can't be centred");
  matrix.centre = as_doubles(centre, 1, matrix.columns);
  return matrix;
}

void set_coef(Pass& pass, py::handle coef) {
  pass.coef = as_doubles(coef, 2, pass.matrix.width());
  pass.heads = length_of(as_array(coef), 0);
}

py::object new_doubles(std::initializer_list<size_t> lengths) {
  ptrdiff_t shape[3];
  std::ranges::copy(lengths, shape);
  return new_array({shape, lengths.size()}, nullptr, NPY_DOUBLE);
}

// The arrays that a pass adds up, or None.
std::pair<py::object, py::object> new_sums(Pass& pass) {
  const size_t width = pass.matrix.width();
  std::pair<py::object, py::object> sums{py::none(), py::none()};
  if (pass.slopes != 0) {
    sums.first = new_doubles({pass.slopes, width});
    pass.products = data_of<double>(sums.first);
  }
  if (pass.curvatures != 0) {
    sums.second = pass.only_diagonals ? new_doubles({pass.curvatures, width})
                                      : new_doubles({pass.curvatures, width, width});
    pass.grams = data_of<double>(sums.second);
  }
  return sums;
}

ByHead by_head(py::handle array, size_t rows, size_t heads) {
  ByHead read;
  read.rows = rows;
  if (array.is_none() || heads == 0) return read;
  const ptrdiff_t shape[] = {static_cast<ptrdiff_t>(rows), static_cast<ptrdiff_t>(heads)};
  const ptrdiff_t rows_innermost[] = {1, 2};
  bind(read.operand, Layout(shape, rows_innermost, ~uint64_t{0}, false), array);
  return read;
}

template <class Run>
Findings without_gil(const Matrix& matrix, const Run& run) {
  const ReleaseGilFor release(matrix.rows +
                              (matrix.is_sparse() ? matrix.stored : matrix.rows * matrix.columns));
  return run();
}

py::tuple design_predict(py::handle given, bool intercept, py::handle centre, py::handle coef) {
  const Matrix matrix = as_matrix(given, intercept, centre);
  Pass pass{matrix};
  set_coef(pass, coef);
  const py::object predictions = new_doubles({pass.heads, matrix.rows});
  double* const to = data_of<double>(predictions);
  return py::make_tuple(predictions, without_gil(matrix, [&] { return predict(pass, to); }).finite);
}

py::tuple design_gram(py::handle given, bool intercept, py::handle centre, py::handle coef,
                      py::handle weights, py::handle vectors, size_t slopes, size_t curvatures,
                      bool only_diagonals) {
  const Matrix matrix = as_matrix(given, intercept, centre);
  Pass pass{.matrix = matrix,
            .slopes = slopes,
            .curvatures = curvatures,
            .only_diagonals = only_diagonals};
  if (!coef.is_none()) {
    set_coef(pass, coef);
    require(pass.heads == slopes && curvatures == 0, "there is one product for each head");
  }
  const ByHead bound_weights = by_head(weights, matrix.rows, std::max(pass.heads, curvatures));
  const ByHead bound_vectors = by_head(vectors, matrix.rows, slopes);
  const auto [products, grams] = new_sums(pass);
  const Findings found =
      without_gil(matrix, [&] { return weigh(pass, bound_weights, bound_vectors); });
  return py::make_tuple(products, grams, found.finite);
}

py::tuple design_sums(py::handle capsule, py::handle given, bool intercept, py::handle centre,
                      py::handle coef, py::handle targets, const py::tuple& further,
                      py::handle weights, py::handle offset, int order, bool only_diagonals,
                      std::optional<double> floor) {
  const Statistic& statistic = *as_plan(capsule).statistics.at(0);
  const Matrix matrix = as_matrix(given, intercept, centre);
  Pass pass{.matrix = matrix, .only_diagonals = only_diagonals};
  set_coef(pass, coef);
  require(statistic.differentiable && order >= 0 && order <= 2, "there is no such derivative");
  require(pass.heads == std::max<size_t>(statistic.levels.size(), 1) &&
              further.size() + 1 == statistic.predicted,
          "the arrays do not suit the kernel");
  pass.slopes = order > 0 ? pass.heads : 0;
  pass.curvatures = order > 1 ? pass.heads : 0;
  pass.rule_cost = (statistic.cost + order) * static_cast<int>(std::min(pass.heads, tile_size));

  const ptrdiff_t shape[] = {static_cast<ptrdiff_t>(matrix.rows),
                             static_cast<ptrdiff_t>(pass.heads)};
  const ptrdiff_t heads_innermost[] = {2, 1};
  const Layout layout(shape, heads_innermost, ~uint64_t{0}, true);
  Data data(layout);
  bind(data.inputs[target], layout, targets);
  for (size_t k = 0; k < further.size(); ++k) {
    bind(data.inputs[prediction + 1 + k], layout, further[k]);
  }
  if (!weights.is_none()) bind(data.inputs[weight], layout, weights);
  const LinearLoss loss{statistic, data,
                        order,     by_head(offset, matrix.rows, pass.heads),
                        floor,     by_head(targets, matrix.rows, pass.heads)};
  const auto [products, grams] = new_sums(pass);
  const Findings found = without_gil(matrix, [&] { return sum_loss(pass, loss); });
  return py::make_tuple(found.weight.sum().number, found.value.sum().number, products, grams,
                        found.finite);
}

py::tuple pool(py::handle capsule, double total_weight, double total, double below) {
  const Pooling& rule = as_plan(capsule).poolings.at(0);
  const Scalar<double> above = total / total_weight;
  const Factors<Scalar<double>> factors(rule, total_weight, above, below);
  return py::make_tuple(rule.value<Scalar<double>>(above, below).number, factors.slope.number,
                        factors.bend.number);
}

}  // namespace

void define_design(py::module_& module) {
  const py::call_guard<DefaultFloatMode> in_default_mode;
  module.def("design_predict", design_predict, in_default_mode);
  module.def("design_gram", design_gram, in_default_mode);
  module.def("design_sums", design_sums, in_default_mode);
  module.def("pool", pool, in_default_mode);
  define_interior(module);
}

}  // namespace fusedloss
