// Merges a batch's groups into a larger table of states, in place.
#include "bindings/tables.hpp"

#include "bindings/calls.hpp"

namespace fusedloss {
namespace {

constexpr size_t most_fields = std::ranges::max(fields_of);

// The table's groups that a batch's groups belong to. Each group has `width` cells.
struct Slots {
  std::span<const ptrdiff_t> places;
  size_t width;

  // Returns whether the cells follow each other, as they do if a batch has all the groups.
  bool locate(size_t first, size_t size, size_t* cells) const {
    size_t group = first / width;
    size_t column = first % width;
    bool adjacent = true;
    for (size_t i = 0; i < size; ++i) {
      cells[i] = static_cast<size_t>(places[group]) * width + column;
      adjacent = adjacent && cells[i] == cells[0] + i;
      if (++column == width) {
        column = 0;
        ++group;
      }
    }
    return adjacent;
  }
};

Slots as_slots(py::handle given, py::handle table, py::handle batch) {
  PyArrayObject* array = as_array(given);
  const auto ours = shape_of(as_array(table));
  const auto theirs = shape_of(as_array(batch));
  if (PyArray_TYPE(array) != NPY_INTP || !PyArray_ISCARRAY_RO(array) || ours.size() < 2 ||
      theirs.size() < 2 || PyArray_SIZE(array) != theirs[1] ||
      !std::ranges::equal(ours.subspan(2), theirs.subspan(2)) ||
      !PyArray_ISWRITEABLE(as_array(table))) {
    throw py::value_error("a batch needs a slot for each group, in a table with the same columns");
  }
  Slots slots{{data_of<ptrdiff_t>(given), static_cast<size_t>(theirs[1])}, 1};
  if (!std::ranges::all_of(slots.places, [&](ptrdiff_t at) { return 0 <= at && at < ours[1]; })) {
    throw py::index_error("a slot lies outside the table");
  }
  for (const ptrdiff_t length : ours.subspan(2)) slots.width *= static_cast<size_t>(length);
  return slots;
}

bool merge_at(py::handle capsule, py::handle table, py::handle places, py::handle batch,
              bool write) {
  const Plan& plan = as_plan(capsule);
  const States into = as_states(plan, table);
  const States from = as_states(plan, batch);
  const Slots slots = as_slots(places, table, batch);
  const Isa& isa = active_isa();
  // No other thread may see the table half written.
  const ReleaseGilFor released(write ? 0 : from.stride);
  const auto merge_batch = [&](size_t first, size_t size) {
    size_t cells[cell_batch]{};
    double work[most_fields][cell_batch];
    const bool adjacent = slots.locate(first, size, cells);
    for_each_state(plan.statistics, [&](Reducer reducer, size_t field) {
      const size_t fields = fields_of[static_cast<size_t>(reducer)];
      for (size_t k = 0; k < fields; ++k) {
        const double* const row = into.data + (field + k) * into.stride;
        if (adjacent) {
          std::copy_n(row + cells[0], size, work[k]);
          continue;
        }
        for (size_t i = 0; i < size; ++i) work[k][i] = row[cells[i]];
      }
      isa.states(reducer).merge({&work[0][0], cell_batch},
                                {from.data + field * from.stride + first, from.stride}, size);
      for (size_t k = 0; write && k < fields; ++k) {
        double* const row = into.data + (field + k) * into.stride;
        if (adjacent) {
          std::copy_n(work[k], size, row + cells[0]);
          continue;
        }
        for (size_t i = 0; i < size; ++i) row[cells[i]] = work[k][i];
      }
    });
  };
  return !for_each_batch(from.stride, count_fields(plan.statistics), merge_batch);
}

}  // namespace

void define_tables(py::module_& module) {
  module.def("merge_at", merge_at, py::call_guard<DefaultFloatMode>());
}

}  // namespace fusedloss
