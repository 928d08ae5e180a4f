#include "bindings/calls.hpp"

#include <vector>

#include "bindings/members.hpp"
#include "runtime/missing.hpp"
#include "runtime/reduction.hpp"

namespace fusedloss {
namespace {

// From the target, the predicted arguments and the weights.
Arrays as_arrays(const py::tuple& given) {
  if (given.size() < 3 || given.size() > given_input_count) {
    throw py::value_error("there must be a target, one to three predicted arguments, and weights");
  }
  Arrays arrays;
  for (size_t i = 0; i < given.size(); ++i) {
    PyObject* const each = PyTuple_GET_ITEM(given.ptr(), i);
    if (each != Py_None) arrays[i + 1 == given.size() ? size_t{weight} : i] = each;
  }
  return arrays;
}

py::handle values_of(py::handle input) {
  return PyTuple_Check(input.ptr()) ? PyTuple_GetItem(input.ptr(), 0) : input;
}

bool holds_single(const Operand& operand) {
  return operand.dtype >= Dtype::float16 && operand.dtype <= Dtype::float32;
}

void bind_input(Data& data, size_t which, py::handle input) {
  if (which == prediction && has_members(input))
    return bind_members(&data.inputs[which], &data.masks[which], data.layout, input);
  bind(data.inputs[which], data.layout, values_of(input));
  if (PyTuple_Check(input.ptr())) bind(data.masks[which], data.layout, input.cast<py::tuple>()[1]);
}

// The walk and the operands of one call, checked so that no kernel reads out of bounds.
struct Bound {
  Bound(const Plan& plan, const Arrays& arrays, uint64_t reduced_axes, NanPolicy nan_policy)
      : layout(walk(plan.statistics, arrays, reduced_axes)), data(layout) {
    data.nan_policy = nan_policy;
    data.spares_undefined = plan.spares_undefined;
    data.refuses_weightless = plan.refuses_weightless;
    read(arrays, data);
  }

  // From the arrays of each model. The first one's prediction sets the walk.
  Bound(const Plan& plan, const py::list& given, uint64_t reduced_axes, std::string_view nan_policy)
      : Bound(plan, as_arrays(given[0].cast<py::tuple>()), reduced_axes,
              named(nan_policies, nan_policy)) {
    if (given.size() == 1) return;
    models.reserve(given.size());
    data.rivals = {models.data(), given.size()};
    for (const py::handle each : given) {
      const Arrays arrays = as_arrays(each.cast<py::tuple>());
      const Arrays first = as_arrays(given[0].cast<py::tuple>());
      for (size_t i = 0; i < arrays.size(); ++i) {
        const bool is_shared = i == target || i == weight;
        if (is_shared ? !arrays[i].is(first[i]) : !arrays[i] != !first[i]) {
          throw py::value_error(
              "the models must share their target and weights, and predict alike");
        }
      }
      Data& model = models.emplace_back(data);
      std::ranges::fill(model.inputs, Operand{});
      std::ranges::fill(model.masks, Operand{});
      read(arrays, model);
    }
  }

  static void read(const Arrays& arrays, Data& into) {
    into.fits_float = true;
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (!arrays[i]) continue;
      bind_input(into, i, arrays[i]);
      into.fits_float = into.fits_float && into.inputs[i].dtype <= Dtype::float32;
    }
    into.fits_float = into.fits_float && holds_single(into.inputs[prediction]);
  }

  [[nodiscard]] Job every_model(const Plan& plan) const {
    return {.data = data.with_rivals()[0], .statistics = plan.statistics, .every_model = true};
  }

  static Layout walk(std::span<const Statistic* const> statistics, const Arrays& arrays,
                     uint64_t reduced_axes) {
    if (!arrays[target] || !arrays[prediction]) throw py::type_error("an input is missing");
    PyArrayObject* predictions = as_array(values_of(arrays[prediction]));
    const auto shape = walked_shape(arrays[prediction]);
    const size_t made =
        has_members(arrays[prediction]) ? arguments_from_members(arrays[prediction]) : 0;
    bool neighbours = false;
    for (const Statistic* each : statistics) {
      const auto heads = static_cast<ptrdiff_t>(each->levels.size());
      const auto predicted = std::span(arrays).subspan(prediction, each->predicted);
      const auto is_given = [](py::handle array) { return array.ptr(); };
      if ((each->predicted > made && !std::ranges::all_of(predicted, is_given)) ||
          (heads != 0 && (shape.empty() || shape.back() != heads))) {
        throw py::value_error("the arrays do not suit the kernel");
      }
      neighbours = neighbours || each->heads == Heads::levels_and_neighbours;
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

  [[nodiscard]] size_t numbers() const {
    return layout.size() * std::max<size_t>(data.inputs[prediction].members.extent, 1);
  }

  [[nodiscard]] bool keeps_an_axis() const {
    return static_cast<size_t>(std::countr_one(layout.reduced_axes)) < layout.shape.size();
  }

  Layout layout;
  Data data;
  std::vector<Data> models;  // Empty for one.
};

void bind_output(const Bound& bound, Outputs& outputs, size_t which, py::object& array) {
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

py::object compute_from_python(py::handle capsule, const py::tuple& arrays, int order,
                               std::string_view reduction, uint64_t reduced_axes,
                               std::string_view nan_policy, unsigned scalars, const py::tuple& outs,
                               bool overwrite_inputs, py::handle whole) {
  const Plan& plan = as_plan(capsule);
  if (!plan.is_one_loss) throw py::value_error("the plan is not that of one loss");
  Options options{.order = std::clamp(order, 0, 2),
                  .reduction = named(reductions, reduction),
                  .reduced_axes = reduced_axes,
                  .nan_policy = named(nan_policies, nan_policy),
                  .overwrite_inputs = overwrite_inputs,
                  .scalars = scalars};
  const Arrays given = as_arrays(arrays);
  const bool is_one_array = given[prediction] && has_members(given[prediction]);
  const size_t predicted = is_one_array ? 1 : plan.statistics[0]->predicted;
  Results results;
  for (size_t i = 0; i < std::min(outs.size(), 1 + 2 * predicted); ++i) {
    if (!outs[i].is_none()) results[i > predicted ? hess + i - 1 - predicted : i] = outs[i];
  }
  Whole known{};
  if (!whole.is_none()) {
    const auto pair = whole.cast<py::tuple>();
    known = {as_states(plan, pair[0]), pair[1].cast<double>()};
    if (known.states.stride != 1 || reduced_axes != ~uint64_t{0} || options.order == 0) {
      throw py::value_error("the whole is one cell, and serves derivatives");
    }
    options.whole = &known;
  }
  compute(plan, given, options, results);
  return nest(results, options.order, predicted);
}

py::tuple values(py::handle capsule, const py::list& models, std::string_view nan_policy,
                 uint64_t reduced_axes, bool scaled) {
  const Plan& plan = as_plan(capsule);
  const Bound bound(plan, models, reduced_axes, nan_policy);
  if (scaled && models.size() > 1) throw py::value_error("scaled values are of one model");
  const py::object numbers = bound.new_cells(models.size() * plan.poolings.size());
  double* const to = data_of<double>(numbers);
  const auto wide = [&] {
    const ReleaseGilFor release(bound.numbers());
    return reduce_values(bound.data, plan, to);
  }();
  if (!scaled || !wide) return py::make_tuple(numbers, py::none());
  const py::object exponents = bound.new_cells(plan.poolings.size());
  const size_t count = bound.layout.cells();
  for (size_t i = 0; i < plan.poolings.size() * count; ++i) {
    const Wide number = wide->value(plan.poolings[i / count], i % count, Finish::mean);
    int exponent = 0;
    to[i] = to_double(frexp(number.number, &exponent));
    data_of<double>(exponents)[i] = std::isfinite(to[i]) ? exponent : 0;
  }
  return py::make_tuple(numbers, exponents);
}

py::object states_by_cell(py::handle capsule, const py::list& models, std::string_view nan_policy,
                          uint64_t reduced_axes) {
  const Plan& plan = as_plan(capsule);
  const Bound bound(plan, models, reduced_axes, nan_policy);
  const Job job = bound.every_model(plan);
  py::object array = bound.new_cells(models.size() * job.fields());
  States cells{data_of<double>(array), bound.layout.cells()};
  {
    const ReleaseGilFor release(bound.numbers());
    const Escapes escapes = sweep(job, {cells.data}).escapes;
    for (const Data& model : job.models()) {
      secure(job.statistics, cells, cells.stride, escapes,
             [&] { return WideCells({model, job.statistics}); });
      cells.data += job.fields() * cells.stride;
    }
  }
  return array;
}

py::object by_group(py::handle capsule, const py::list& models, std::string_view nan_policy,
                    py::handle codes, double first, size_t count, py::handle columns,
                    bool finished) {
  const Plan& plan = as_plan(capsule);
  const Bound bound(plan, models, ~uint64_t{0}, nan_policy);
  const Job job = bound.every_model(plan);
  Groups groups;
  groups.first = first;
  groups.count = count;
  bind(groups.codes, bound.layout, codes);
  if (!columns.is_none()) {
    bind(groups.columns, bound.layout, columns);
    groups.columns_each = static_cast<size_t>(PyArray_SIZE(as_array(columns)));
  }
  Sink sink;
  if (finished) sink.poolings = plan.poolings;
  const ptrdiff_t shape[] = {static_cast<ptrdiff_t>(sink.rows(job)), static_cast<ptrdiff_t>(count),
                             static_cast<ptrdiff_t>(groups.columns_each),
                             static_cast<ptrdiff_t>(models.size())};
  const py::object cells = new_array(shape, nullptr, NPY_DOUBLE);
  const py::object seen = new_array({&shape[1], 1}, nullptr, NPY_BOOL);
  sink.data = data_of<double>(cells);
  const bool sound = [&] {
    const ReleaseGilFor release(bound.numbers());
    const Escapes escapes = sweep_groups(job, groups, sink, data_of<bool>(seen));
    if (escapes && !finished) secure_groups(job, groups, sink.data, escapes);
    return !(escapes && finished);
  }();
  return sound ? py::object(py::make_tuple(cells, seen)) : py::none();
}

void mark_missing_in(py::handle input, py::handle marks) {
  PyArrayObject* const array = as_array(values_of(input));
  const Layout layout(shape_of(array), PyArray_STRIDES(array), ~uint64_t{0}, false);
  Data data(layout);
  bind_input(data, target, input);
  if (PyArray_TYPE(as_array(marks)) != NPY_BOOL || !PyArray_ISWRITEABLE(as_array(marks))) {
    throw py::value_error("the marks are a writable array of booleans");
  }
  Operand to;
  bind(to, layout, marks);
  const ReleaseGilFor release(layout.size());
  mark_missing(data, target, to);
}

}  // namespace

void compute(const Plan& plan, const Arrays& arrays, const Options& options, Results& results) {
  const bool mean = options.reduction == Reduction::mean;
  if (options.order > 0 && !plan.differentiable) throw py::type_error("there is no gradient");
  if (!mean && (!plan.poolings[0].is_direct() || plan.statistics[0]->reducer != Reducer::total)) {
    throw py::value_error("a pooled value is a mean");
  }
  const bool elementwise = options.reduction == Reduction::none;
  const Bound bound(plan, arrays, elementwise ? ~uint64_t{0} : options.reduced_axes,
                    options.nan_policy);
  const Statistic& statistic = *plan.statistics[0];
  Outputs outputs;
  outputs.order = options.order;
  outputs.overwrite_inputs = options.overwrite_inputs;
  outputs.doubtful = options.doubtful;
  if (elementwise) bind_output(bound, outputs, value, results[value]);
  for (size_t result = grad; result < result_count; ++result) {
    const bool scalar = ((options.scalars >> ((result - grad) % most_predicted)) & 1U) != 0;
    if (!outputs.wants(statistic, result) || scalar || outputs.results[result]) continue;
    if (has_members(arrays[prediction])) {
      if (options.scalars != 0) throw py::value_error("members are no scalar");
      const int type = holds_single(bound.data.inputs[prediction]) ? NPY_FLOAT : NPY_DOUBLE;
      bind_member_output(&outputs.results[result], bound.layout, arrays[prediction], type,
                         results[result]);
      outputs.fits_float = outputs.fits_float && holds_single(outputs.results[result]);
    } else {
      bind_output(bound, outputs, result, results[result]);
    }
  }

  double number = 0;
  double* cells = elementwise || options.whole != nullptr ? nullptr : &number;
  if (bound.keeps_an_axis()) {
    results[value] = bound.new_cells({});
    cells = data_of<double>(results[value]);
  }
  const ByResult by_scalar = [&] {
    const ReleaseGilFor release(bound.numbers());
    return reduce_loss(bound.data, plan, mean, outputs, cells, options.whole);
  }();
  if (cells == &number) results[value] = py::float_(number);
  if (options.whole != nullptr) results[value] = py::none();
  for (size_t result = grad; options.scalars != 0 && result < result_count; ++result) {
    if (outputs.sums(statistic, result)) results[result] = py::float_(by_scalar[result]);
  }
}

py::object nest(Results& results, int order, size_t predicted) {
  if (order == 0) return std::move(results[value]);
  const auto pack = [](std::span<py::object> items) {
    py::tuple tuple(items.size());
    for (size_t i = 0; i < items.size(); ++i) {
      PyTuple_SET_ITEM(tuple.ptr(), i, items[i].release().ptr());
    }
    return tuple;
  };
  const auto derivative = [&](Result first) -> py::object {
    if (results[first] && predicted > 1) return pack({&results[first], predicted});
    return std::move(results[first]);
  };
  py::object items[] = {std::move(results[value]), derivative(grad), derivative(hess)};
  return pack({items, static_cast<size_t>(order) + 1});
}

void define_calls(py::module_& module) {
  const py::call_guard<DefaultFloatMode> in_default_mode;
  module.def("compute", compute_from_python, in_default_mode);
  module.def("values", values, in_default_mode);
  module.def("states", states_by_cell, in_default_mode);
  module.def("by_group", by_group, in_default_mode);
  module.def("mark_missing", mark_missing_in, in_default_mode);
}

}  // namespace fusedloss
