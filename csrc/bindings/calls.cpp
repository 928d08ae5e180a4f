#include "bindings/calls.hpp"

#include <vector>

#include "runtime/reduction.hpp"
#include "runtime/wide_cells.hpp"

namespace fusedloss {
namespace {

using Statistics = std::vector<const Statistic*>;

Statistics as_statistics(const py::sequence& capsules) {
  Statistics statistics;
  for (const py::handle capsule : capsules) statistics.push_back(&as_statistic(capsule));
  return statistics;
}

Arrays as_arrays(const py::tuple& given) {
  Arrays arrays;
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (!given[i].is_none()) arrays[i] = given[i];
  }
  return arrays;
}

py::handle values_of(py::handle input) {
  return PyTuple_Check(input.ptr()) ? PyTuple_GetItem(input.ptr(), 0) : input;
}

bool holds_single(const Operand& operand) {
  return operand.dtype >= Dtype::float16 && operand.dtype <= Dtype::float32;
}

// The walk and the operands of one call, checked so that no kernel reads out of bounds.
struct Bound {
  Bound(std::span<const Statistic* const> statistics, const Arrays& arrays, uint64_t reduced_axes,
        NanPolicy nan_policy)
      : layout(walk(statistics, arrays, reduced_axes)), data(layout) {
    data.nan_policy = nan_policy;
    data.fits_float = true;
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (!arrays[i]) continue;
      bind(data.inputs[i], layout, values_of(arrays[i]));
      if (PyTuple_Check(arrays[i].ptr()))
        bind(data.masks[i], layout, arrays[i].cast<py::tuple>()[1]);
      data.fits_float = data.fits_float && data.inputs[i].dtype <= Dtype::float32;
    }
    data.fits_float = data.fits_float && holds_single(data.inputs[prediction]);
  }

  static Layout walk(std::span<const Statistic* const> statistics, const Arrays& arrays,
                     uint64_t reduced_axes) {
    if (!arrays[target] || !arrays[prediction]) throw py::type_error("an input is missing");
    PyArrayObject* predictions = as_array(values_of(arrays[prediction]));
    const auto shape = shape_of(predictions);
    bool neighbours = false;
    for (const Statistic* each : statistics) {
      const auto heads = static_cast<ptrdiff_t>(each->levels.size());
      if ((each->reads == Reads::scale && !arrays[third]) ||
          (each->reads >= Reads::levels &&
           (heads == 0 || shape.empty() || shape.back() != heads))) {
        throw py::value_error("the arrays do not suit the kernel");
      }
      neighbours = neighbours || each->reads == Reads::levels_and_neighbours;
    }
    return {shape, PyArray_STRIDES(predictions), reduced_axes, neighbours};
  }

  // A float64 array of the kept axes, laid out as the walk numbers the cells. With `rows`, it has
  // one more axis in front.
  [[nodiscard]] py::object new_cells(std::optional<size_t> rows) const {
    ptrdiff_t dense[most_axes];
    ptrdiff_t shape[most_axes + 1];
    ptrdiff_t strides[most_axes + 1];
    layout.dense_strides(sizeof(double), layout.reduced_axes, dense);
    size_t ndim = 0;
    if (rows) {
      shape[ndim] = static_cast<ptrdiff_t>(*rows);
      strides[ndim++] = static_cast<ptrdiff_t>(layout.cells() * sizeof(double));
    }
    for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
      if (layout.is_reduced(axis)) continue;
      shape[ndim] = layout.shape[axis];
      strides[ndim++] = dense[axis];
    }
    return new_array({shape, ndim}, strides, NPY_DOUBLE);
  }

  [[nodiscard]] bool keeps_an_axis() const {
    return static_cast<size_t>(std::countr_one(layout.reduced_axes)) < layout.shape.size();
  }

  Layout layout;
  Data data;
};

void bind_output(const Bound& bound, Outputs& outputs, Result which, py::object& array) {
  if (!array) {
    const bool single = holds_single(bound.data.inputs[prediction]);
    ptrdiff_t strides[most_axes];
    bound.layout.dense_strides(single ? sizeof(float) : sizeof(double), 0, strides);
    array = new_array(bound.layout.shape, strides, single ? NPY_FLOAT : NPY_DOUBLE);
  }
  PyArrayObject* to = as_array(array);
  const int type = PyArray_TYPE(to);
  if (!PyArray_ISWRITEABLE(to) || PyArray_ISBYTESWAPPED(to) ||
      (type != NPY_FLOAT && type != NPY_DOUBLE) ||
      !std::ranges::equal(shape_of(to), bound.layout.shape)) {
    throw py::value_error("an output array does not suit the kernel");
  }
  bind(outputs.results[which], bound.layout, array);
  outputs.fits_float = outputs.fits_float && type == NPY_FLOAT;
}

py::object compute_from_python(py::handle statistic, const py::tuple& arrays, int order,
                               int reduction, uint64_t reduced_axes, int nan_policy,
                               const py::tuple& outs, bool overwrite_inputs) {
  Results results;
  for (size_t i = 0; i < std::min(outs.size(), results.size()); ++i) {
    if (!outs[i].is_none()) results[i] = outs[i];
  }
  const Options options{std::clamp(order, 0, 2), static_cast<Reduction>(reduction), reduced_axes,
                        static_cast<NanPolicy>(nan_policy), overwrite_inputs};
  compute(as_statistic(statistic), as_arrays(arrays), options, results);
  return nest(results, options.order);
}

py::object summarise(const py::sequence& capsules, const py::tuple& arrays, uint64_t reduced_axes,
                     int nan_policy, bool finished) {
  const Statistics statistics = as_statistics(capsules);
  const Bound bound(statistics, as_arrays(arrays), reduced_axes,
                    static_cast<NanPolicy>(nan_policy));
  const Job job{bound.data, statistics};
  py::object cells = bound.new_cells(finished ? statistics.size() : job.fields());
  const Sink sink{data_of<double>(cells), finished ? std::optional(Finish::mean) : std::nullopt};
  {
    const ReleaseGilFor release(bound.layout.size());
    const Escapes escapes = sweep(job, sink).escapes;
    if (finished && escapes && in_doubt(job, escapes)) throw OutOfRange();
    const size_t count = bound.layout.cells();
    if (!finished)
      secure(statistics, {sink.data, count}, count, escapes, [&] { return WideCells(job); });
  }
  return cells;
}

py::tuple summarise_widely(const py::sequence& capsules, const py::tuple& arrays,
                           uint64_t reduced_axes, int nan_policy) {
  const Statistics statistics = as_statistics(capsules);
  const Bound bound(statistics, as_arrays(arrays), reduced_axes,
                    static_cast<NanPolicy>(nan_policy));
  const py::object mantissas = bound.new_cells(statistics.size());
  const py::object exponents = bound.new_cells(statistics.size());
  double* const to[] = {data_of<double>(mantissas), data_of<double>(exponents)};
  {
    const ReleaseGilFor release(bound.layout.size());
    const Job job{bound.data, statistics};
    sweep(job, {});  // For its Faults.
    const WideCells wide(job);
    wide.require_limits(bound.data.nan_policy);
    const size_t count = bound.layout.cells();
    for (size_t i = 0; i < statistics.size() * count; ++i) {
      const Wide result = wide.result(i / count, i % count, Finish::mean);
      int exponent = 0;
      to[0][i] = to_double(std::frexp(result.number, &exponent));
      to[1][i] = std::isfinite(to[0][i]) ? exponent : 0;
    }
  }
  return py::make_tuple(mantissas, exponents);
}

py::tuple summarise_groups(const py::sequence& capsules, const py::tuple& arrays, int nan_policy,
                           py::handle codes, double first, size_t count, py::handle columns) {
  const Statistics statistics = as_statistics(capsules);
  const Bound bound(statistics, as_arrays(arrays), ~uint64_t{0},
                    static_cast<NanPolicy>(nan_policy));
  const Job job{bound.data, statistics};
  Groups groups;
  groups.first = first;
  groups.count = count;
  bind(groups.codes, bound.layout, codes);
  if (!columns.is_none()) {
    bind(groups.columns, bound.layout, columns);
    groups.columns_each = static_cast<size_t>(PyArray_SIZE(as_array(columns)));
  }
  const ptrdiff_t shape[] = {static_cast<ptrdiff_t>(job.fields()), static_cast<ptrdiff_t>(count),
                             static_cast<ptrdiff_t>(groups.columns_each)};
  const py::object states = new_array(shape, nullptr, NPY_DOUBLE);
  const py::object seen = new_array({&shape[1], 1}, nullptr, NPY_BOOL);
  {
    const ReleaseGilFor release(bound.layout.size());
    const States cells{data_of<double>(states), count * groups.columns_each};
    const Escapes escapes = sweep_groups(job, groups, cells.data, data_of<bool>(seen));
    secure(statistics, cells, cells.stride, escapes, [&] { return WideCells(job, &groups); });
  }
  return py::make_tuple(states, seen);
}

States as_states(const Statistics& statistics, py::handle object) {
  PyArrayObject* array = as_array(object);
  if (PyArray_TYPE(array) != NPY_DOUBLE || !PyArray_ISCARRAY_RO(array) ||
      PyArray_NDIM(array) == 0 ||
      static_cast<size_t>(PyArray_DIM(array, 0)) != count_fields(statistics)) {
    throw py::value_error("states are a C-contiguous float64 array with a row for each field");
  }
  return {data_of<double>(object),
          static_cast<size_t>(PyArray_SIZE(array) / PyArray_DIM(array, 0))};
}

py::object fold(const py::sequence& capsules, py::handle array) {
  const Statistics statistics = as_statistics(capsules);
  const States given = as_states(statistics, array);
  const auto shape = shape_of(as_array(array));
  if (shape.size() < 2 || shape[1] == 0) throw py::value_error("there are no states to fold");
  const auto copies = static_cast<size_t>(shape[1]);
  const size_t cells = given.stride / copies;
  std::vector<double> work(given.data, given.data + given.stride * count_fields(statistics));
  const States merged{work.data(), given.stride};
  const EscapeWatch watch;
  fold_states(active_isa(), statistics, merged, copies, cells);
  secure(statistics, merged, cells, watch.seen(),
         [&] { return WideCells(statistics, given, copies, cells); });
  std::vector<ptrdiff_t> folded(shape.begin(), shape.end());
  folded.erase(folded.begin() + 1);
  py::object result = new_array(folded, nullptr, NPY_DOUBLE);
  for (size_t field = 0; field < count_fields(statistics); ++field) {
    std::copy_n(work.data() + field * given.stride, cells, data_of<double>(result) + field * cells);
  }
  return result;
}

template <bool Strictly>
py::object finish(const py::sequence& capsules, py::handle array) {
  const Statistics statistics = as_statistics(capsules);
  const States states = as_states(statistics, array);
  const auto given = shape_of(as_array(array));
  std::vector<ptrdiff_t> shape(given.begin(), given.end());
  shape[0] = static_cast<ptrdiff_t>(statistics.size());
  py::object result = new_array(shape, nullptr, NPY_DOUBLE);
  const EitherEndWatch watch;
  finish_states(active_isa(), statistics, states, {}, Finish::mean,
                {data_of<double>(result), states.stride}, states.stride);
  if (Strictly && (watch.left_range() || has_unsound_sum(statistics, states, states.stride))) {
    throw OutOfRange();
  }
  return result;
}

}  // namespace

void compute(const Statistic& statistic, const Arrays& arrays, const Options& options,
             Results& results) {
  if (options.order > 0 && !statistic.differentiable) throw py::type_error("there is no gradient");
  const bool elementwise = options.reduction == Reduction::none;
  const Statistic* const list[] = {&statistic};
  const Bound bound(list, arrays, elementwise ? ~uint64_t{0} : options.reduced_axes,
                    options.nan_policy);
  Outputs outputs;
  outputs.order = options.order;
  outputs.overwrite_inputs = options.overwrite_inputs;
  const bool has_third = statistic.reads == Reads::scale;
  const bool scalar_third = has_third && PyArray_NDIM(as_array(values_of(arrays[third]))) == 0;
  if (elementwise) bind_output(bound, outputs, value, results[value]);
  for (const auto& [order, by_prediction, by_third] :
       {std::tuple{1, grad, grad_third}, {2, hess, hess_third}}) {
    if (options.order < order) continue;
    bind_output(bound, outputs, by_prediction, results[by_prediction]);
    if (has_third && !scalar_third) bind_output(bound, outputs, by_third, results[by_third]);
  }

  double number = 0;
  double* cells = elementwise ? nullptr : &number;
  if (bound.keeps_an_axis()) {
    results[value] = bound.new_cells({});
    cells = data_of<double>(results[value]);
  }
  ScalarDerivatives by_scalar;
  {
    const ReleaseGilFor release(bound.layout.size());
    by_scalar =
        reduce_loss(bound.data, statistic, options.reduction == Reduction::mean, outputs, cells);
  }
  if (cells == &number) results[value] = py::float_(number);
  if (scalar_third && options.order > 0) results[grad_third] = py::float_(by_scalar.grad);
  if (scalar_third && options.order > 1) results[hess_third] = py::float_(by_scalar.hess);
}

py::object nest(Results& results, int order) {
  if (order == 0) return std::move(results[value]);
  const auto pack = [](std::span<py::object> items) {
    py::tuple tuple(items.size());
    for (size_t i = 0; i < items.size(); ++i) {
      PyTuple_SET_ITEM(tuple.ptr(), i, items[i].release().ptr());
    }
    return tuple;
  };
  const auto derivative = [&](Result first) -> py::object {
    if (results[first + 1]) return pack({&results[first], 2});
    return std::move(results[first]);
  };
  py::object items[] = {std::move(results[value]), derivative(grad), derivative(hess)};
  return pack({items, static_cast<size_t>(order) + 1});
}

void define_calls(py::module_& module) {
  py::register_local_exception<OutOfRange>(module, "OutOfRange", PyExc_ValueError);
  const py::call_guard<DefaultFloatMode> in_default_mode;
  module.def("compute", compute_from_python, in_default_mode);
  module.def("summarise", summarise, in_default_mode);
  module.def("summarise_widely", summarise_widely, in_default_mode);
  module.def("summarise_groups", summarise_groups, in_default_mode);
  module.def("fold", fold, in_default_mode);
  module.def("finish", finish<false>, in_default_mode);
  module.def("finish_strictly", finish<true>, in_default_mode);
  module.def("count_fields",
             [](const py::sequence& capsules) { return count_fields(as_statistics(capsules)); });
}

}  // namespace fusedloss
