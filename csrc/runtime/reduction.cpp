#include "runtime/reduction.hpp"

#include <vector>

namespace fusedloss {
namespace {

size_t bytes_touched(const Data& data, const Outputs& outputs) {
  const auto present = [](const Operand& operand) { return static_cast<bool>(operand); };
  const auto arrays = static_cast<size_t>(std::ranges::count_if(data.inputs, present) +
                                          std::ranges::count_if(outputs.results, present));
  return arrays * data.layout.size() * data.itemsize();
}

// Once the inputs are overwritten, a mean or sum that is in doubt can only be refused. `weights`
// are the cells' divisors, or null.
void require_sound(const Job& job, const Pooling& rule, const double* values, const double* weights,
                   Escapes escapes) {
  const size_t count = job.data.layout.cells();
  std::vector<double> room(job.fields() * count);
  for (size_t i = 0; i < count; ++i) {
    room[i] = weights != nullptr ? weights[i] : 1;
    room[fields_of[0] * count + i] = values[i] * room[i];
  }
  const States states{room.data(), count};
  // Only a divisor can magnify what an underflow took, and a root's has been looked at.
  const bool magnified =
      weights != nullptr && !rule.root && (rule.is_ratio() || job.data.inputs[weight]);
  if (in_doubt(job.statistics, states, count, {escapes.overflow, escapes.underflow && magnified})) {
    throw OutOfRange(
        "a sum over the elements leaves the range of float64, and out has overwritten an input: "
        "give out an array of its own");
  }
  if (in_doubt(job.statistics, states, count, {.negative_infinity = escapes.negative_infinity})) {
    throw Fault{0, Fault::cancelling, prediction};
  }
}

// A scalar moves all of a cell's elements together, so a root bends their summed gradient and not
// each one's own.
Swept sweep_scalar_under_root(const Job& job, Outputs& outputs, const Slopes& slopes, Sink sink) {
  const Layout& layout = job.data.layout;
  std::vector<double> gradient(layout.size());
  ptrdiff_t strides[most_axes];
  layout.dense_strides(sizeof(double), 0, strides);
  outputs.results[grad].bind(layout, gradient.data(), strides, Dtype::float64);
  Swept swept = sweep(job, sink);
  outputs.results[grad].data = nullptr;

  std::vector<Sum> by_cell(layout.cells());
  for (size_t i = 0; i < gradient.size(); ++i) by_cell[cell_of(layout, i)].add(gradient[i]);
  Total<Wide> first;
  Total<Wide> second{swept.by_scalar[hess]};
  for (size_t i = 0; i < by_cell.size(); ++i) {
    const Wide own = by_cell[i].sum().number;
    first.add(own);
    if (own != 0.0) second.add(-(own * slopes.bend(i) * own));
  }
  swept.by_scalar[grad] = to_double(first.sum());
  swept.by_scalar[hess] = to_double(second.sum());
  return swept;
}

}  // namespace

std::optional<WideCells> reduce_values(const Data& data, const Plan& plan, double* values) {
  const Job all{.data = data.with_rivals()[0], .statistics = plan.statistics, .every_model = true};
  const Escapes escapes = sweep(all, {values, plan.poolings}).escapes;
  std::optional<WideCells> wide;
  for (size_t model = 0; escapes && model < all.models().size(); ++model) {
    const Job job{all.models()[model], plan.statistics};
    if (!in_doubt(job, escapes)) continue;
    try {
      wide.emplace(job).write(plan.poolings, Finish::mean, data.sum_policy(),
                              values + model * plan.poolings.size() * data.layout.cells());
    } catch (Fault& fault) {
      fault.model = model;
      throw;
    }
  }
  return wide;
}

ByResult reduce_loss(const Data& data, const Plan& plan, bool mean, Outputs& outputs, double* cells,
                     const Whole* whole) {
  const Pooling& rule = plan.poolings[0];
  if (mean && outputs.order == 0) {
    reduce_values(data, plan, cells);
    return {};
  }
  const Job job{data, std::span(plan.statistics).first(1), &outputs};
  const bool scalar_under_root =
      rule.root && data.layout.size() != 0 && outputs.sums(*job.statistics[0], hess);
  std::optional<Slopes> slopes;
  if (mean && data.layout.size() != 0) {
    if (!rule.is_direct() || data.is_weighted() || whole != nullptr) {
      slopes.emplace(data, plan, whole).apply_to(data.layout, outputs, !scalar_under_root);
    } else {
      outputs.scale = 1 / static_cast<double>(data.layout.rows);
    }
  }
  outputs.stream = outgrows_cache(bytes_touched(data, outputs));

  constexpr Pooling itself[] = {{}};
  const Sink sink{cells, itself, mean ? Finish::mean : Finish::sum};
  const auto [by_scalar, escapes] = slopes && scalar_under_root
                                        ? sweep_scalar_under_root(job, outputs, *slopes, sink)
                                        : sweep(job, sink);
  if (cells == nullptr) return by_scalar;
  if (slopes && slopes->wide) {
    slopes->wide->write(plan.poolings, sink.finish, data.nan_policy, cells);
    return by_scalar;
  }
  if (escapes && outputs.overwrite_inputs) {
    require_sound(job, rule, cells, slopes ? slopes->weights() : nullptr, escapes);
  } else if (escapes && in_doubt(job, escapes)) {
    WideCells({data, plan.statistics}).write(plan.poolings, sink.finish, data.nan_policy, cells);
    return by_scalar;
  }
  if (slopes) slopes->pool(data.isa, cells);
  return by_scalar;
}

}  // namespace fusedloss
