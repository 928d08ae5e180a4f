#include "runtime/group_table.hpp"

#include <bit>
#include <numeric>
#include <stdexcept>

#include "platform/buffers.hpp"

namespace fusedloss {
namespace {

using Lane = Bundling::Lane;

// One thread's work space.
struct alignas(cache_line) Room {
  // A little longer than a tile, so that the rows fall into different sets of the cache.
  using Row = double[tile_size + cache_line];

  Room() {
    std::ranges::fill(ones, 1.0);
    std::iota(std::begin(every), std::end(every), 0U);
  }

  Row ones, weights = {}, targets = {}, rows[reducer_count][most_lanes] = {};
  size_t places[tile_size + stretch_block] = {}, cells[tile_size + stretch_block] = {};
  uint32_t every[tile_size], starts[tile_size + 1] = {}, ends[tile_size + 1] = {};
};

Room& thread_room() {
  thread_local const auto room = std::make_unique<Room>();
  return *room;
}

// Cuts the placed tile wherever the cell changes, and at the end of each block.
size_t find_runs(Room& room, size_t size, const Placed& placed) {
  constexpr size_t step = 16;
  const size_t* const places = room.places;
  const bool are_long = 4 * step * placed.runs <= size;
  size_t count = 0;
  for (size_t first = 0; first < size; first += step) {
    const size_t end = std::min(first + step, size);
    size_t i = first;
    if (first % stretch_block == 0) room.starts[count++] = static_cast<uint32_t>(i++);
    if (are_long && std::equal(places + i, places + end, places + i - 1)) continue;
    for (; i < end; ++i) {
      room.starts[count] = static_cast<uint32_t>(i);
      count += places[i] != places[i - 1] ? 1 : 0;
    }
  }
  room.starts[count] = static_cast<uint32_t>(size);
  return count;
}

// Those of the placed tile that lie in the `count` cells from `first` on, which it numbers from 0.
Stretches find_stretches(Room& room, size_t size, const Placed& placed, size_t first,
                         size_t count) {
  size_t kept = 0;
  const auto keep = [&](uint32_t start) {
    const size_t cell = room.places[start] - first;
    room.cells[kept] = cell;
    room.starts[kept] = start;
    kept += cell < count ? 1 : 0;
  };
  // Very short runs cost more in mispredicted branches than they save.
  if (3 * placed.runs > size) {
    if (first == 0 && placed.highest < count) return {room.places, room.every, nullptr, size};
    for (uint32_t i = 0; i < size; ++i) keep(i);
    return {room.cells, room.starts, nullptr, kept};
  }
  for (size_t run = 0, runs = find_runs(room, size, placed); run < runs; ++run) {
    room.ends[kept] = room.starts[run + 1];
    keep(room.starts[run]);
  }
  return {room.cells, room.starts, room.ends, kept};
}

// Null if the values were not kept.
const double* widened(const Isa& isa, const Values& values, size_t size, double* room) {
  if (values.singles == nullptr) return values.doubles;
  isa.tiles<double>().read[static_cast<size_t>(Dtype::float32)][0](
      reinterpret_cast<const char*>(values.singles), sizeof(float), room, 1, size);
  return room;
}

}  // namespace

Bundling::Bundling(const Job& job) {
  const Isa& isa = job.data.isa;
  lanes.reserve(2 + job.models().size() * job.statistics.size());
  lanes.push_back({0, Lane::count});
  if (job.data.is_weighted()) lanes.push_back({0, Lane::weight});
  for (size_t model = 0; model < job.models().size(); ++model) {
    for (size_t i = 0; i < job.statistics.size(); ++i) lanes.push_back({model, i});
  }
  Lane* latest[reducer_count] = {};
  for (Lane& lane : lanes) {
    const Reducer reducer =
        lane.statistic >= Lane::weight ? Reducer::total : job.statistics[lane.statistic]->reducer;
    Lane* const before = std::exchange(latest[static_cast<size_t>(reducer)], &lane);
    lane.is_last = true;
    if (before != nullptr && before->slot + 1 < isa.common->lanes) {
      before->is_last = false;
      lane.bundle = before->bundle;
      lane.slot = before->slot + 1;
    } else {
      lane.bundle = bundles.size();
      bundles.push_back({reducer});
    }
    bundles[lane.bundle].width = std::max<size_t>(std::bit_ceil(lane.slot + 1), 2);
  }
  for (Bundle& bundle : bundles) {
    bundle.kernel = isa.states(bundle.reducer).add_stretches[std::countr_zero(bundle.width) - 1];
    bundle.offset = std::exchange(per_cell, per_cell + bundle.record());
  }
}

Placed place_tile(const Isa& isa, const Groups& groups, Tile& tile, size_t size) {
  const double* columns = groups.columns ? tile.load(groups.columns, grad) : nullptr;
  const Placed placed = isa.common->place(tile.load(groups.codes, hess), columns,
                                          groups.placement(), thread_room().places, size);
  if (placed.highest >= groups.cells()) throw std::out_of_range("a group code is out of range");
  return placed;
}

// Each bundle's records start on a cache line, given room for a few more cells.
GroupTable::GroupTable(const Job& job, const Groups& groups, const Bundling& bundling,
                       size_t capacity)
    : job_(job), groups_(groups), bundling_(bundling) {
  const size_t bytes = (capacity + most_lanes) * bundling.per_cell * sizeof(double);
  data_.reset(static_cast<double*>(::operator new(bytes, std::align_val_t{cache_line})));
  prefer_huge_pages(data_.get(), bytes);
  if (job.data.layout.size() <= tile_size) return;
  const auto note = [&](const Operand& operand) {
    if (!operand || operand.ndim != 1) return;
    const auto stride = static_cast<size_t>(operand.axes[0].stride);
    if (stride <= sizeof(double)) streams_.push_back({operand.data, stride});
  };
  note(groups.codes);
  note(job.data.inputs[target]);
  note(job.data.inputs[weight]);
  for (const Data& model : job.models()) {
    std::for_each(model.inputs + prediction, model.inputs + weight, note);
  }
}

void GroupTable::reset(size_t first, size_t count) {
  first_ = first;
  count_ = count;
  std::fill_n(data_.get(), divide_up(count, most_lanes) * most_lanes * bundling_.per_cell, 0.0);
}

States GroupTable::state_of(const Lane& lane, size_t cell) const {
  const Bundling::Bundle& bundle = bundling_.bundles[lane.bundle];
  double* const records = data_.get() + divide_up(count_, most_lanes) * most_lanes * bundle.offset;
  return {records + cell * bundle.record() + lane.slot, bundle.width};
}

void GroupTable::add(Tile& tile, size_t start, size_t size) {
  const Isa& isa = job_.data.isa;
  Room& room = thread_room();
  const Placed placed = place_tile(isa, groups_, tile, size);
  if (placed.highest < first_ || placed.lowest >= first_ + count_) return;
  // The kernels' own sums serve a tile of one cell. Under weights they would be rounded otherwise
  // than the total weight, which the models share.
  const bool by_sum = placed.runs == 1 && !job_.data.is_weighted();
  constexpr size_t few_runs = 6;
  const bool by_runs = placed.runs <= few_runs;
  std::optional<Stretches> stretches;
  const double* weights = nullptr;
  const double* rows[reducer_count][most_lanes];

  for (const Lane& lane : bundling_.lanes) {
    const Bundling::Bundle& bundle = bundling_.bundles[lane.bundle];
    const bool is_total = bundle.reducer == Reducer::total;
    tile.select(lane.model);
    if (by_sum && is_total) {
      add_sum(lane, placed.lowest - first_,
              lane.statistic == Lane::count ? static_cast<double>(size)
                                            : tile.evaluate(lane.statistic, false).sum);
      continue;
    }
    if (!stretches) stretches = find_stretches(room, size, placed, first_, count_);
    const bool alone = by_runs && is_total;
    const double* values = nullptr;
    if (lane.statistic == Lane::weight) {
      values = weights = widened(isa, tile.weights(), size, room.weights);
    } else if (lane.statistic != Lane::count) {
      double* const row = room.rows[static_cast<size_t>(bundle.reducer)][alone ? 0 : lane.slot];
      values = widened(isa, tile.evaluate_into(lane.statistic, row), size, row);
    }
    // Without values the sweep will start again or fail, but other lanes may have an earlier fault.
    if (alone) {
      add_long_runs(lane, values, *stretches);
      continue;
    }
    const double** const own = rows[static_cast<size_t>(bundle.reducer)];
    own[lane.slot] = values != nullptr ? values : room.ones;
    if (!lane.is_last) continue;
    std::fill(own + lane.slot + 1, own + bundle.width, room.ones);
    if (bundle.reducer == Reducer::covariance) std::copy_n(tile.targets(), size, room.targets);
    add_bundle(lane, own, is_total ? nullptr : weights, *stretches, start + tile_size);
  }
}

void GroupTable::add_sum(const Lane& lane, size_t cell, double sum) {
  const States state = state_of(lane, cell);
  Sum total = Sum::load(state);
  total.add(sum);
  total.store(state);
}

// Null values are all 1.
void GroupTable::add_long_runs(const Lane& lane, const double* values, const Stretches& stretches) {
  const auto end_of = [&](size_t j) -> size_t {
    return stretches.ends != nullptr ? stretches.ends[j] : stretches.starts[j] + 1;
  };
  for (size_t j = 0; j < stretches.count; ++j) {
    const size_t cell = stretches.cells[j];
    const size_t first = stretches.starts[j];
    while (j + 1 < stretches.count && stretches.cells[j + 1] == cell &&
           stretches.starts[j + 1] == end_of(j)) {
      ++j;
    }
    const size_t size = end_of(j) - first;
    add_sum(lane, cell,
            values != nullptr ? job_.data.isa.tiles<double>().sum(values + first, size)
                              : static_cast<double>(size));
  }
}

// This leaves the memory idle, so meanwhile each bundle fetches its share of the next tile.
void GroupTable::add_bundle(const Lane& last, const double* const* rows, const double* weights,
                            const Stretches& stretches, size_t next_tile) {
  const Bundling::Bundle& bundle = bundling_.bundles[last.bundle];
  double* const records = state_of(last, 0).data - last.slot;
  const double* const targets =
      bundle.reducer == Reducer::covariance ? thread_room().targets : nullptr;
  const auto [cells, starts, ends, count] = stretches;
  const bool has_next = next_tile + tile_size <= job_.data.layout.size();
  for (size_t j = 0, first = 0; j < count; first += stretch_block) {
    for (size_t k = last.bundle; has_next && k < streams_.size(); k += bundling_.bundles.size()) {
      const auto [data, itemsize] = streams_[k];
      for (size_t at = 0; at < stretch_block * itemsize; at += cache_line) {
        __builtin_prefetch(data + (next_tile + first) * itemsize + at, 0, 2);
      }
    }
    const uint32_t* const most = starts + std::min(j + stretch_block, count);
    const uint32_t* const end = most[-1] < first + stretch_block
                                    ? most
                                    : std::lower_bound(starts + j, most, first + stretch_block);
    const auto some = static_cast<size_t>(end - starts) - j;
    if (some == 0) continue;
    bundle.kernel(rows, weights, targets,
                  {cells + j, starts + j, ends != nullptr ? ends + j : nullptr, some}, records);
    j += some;
  }
}

void GroupTable::read(size_t first, size_t count, States to, bool* reached) const {
  const size_t models = job_.models().size();
  const auto copy = [&](const Lane& lane, size_t model, size_t first_field) {
    const Bundling::Bundle& bundle = bundling_.bundles[lane.bundle];
    const size_t record = bundle.record();
    for (size_t field = 0; field * bundle.width < record; ++field) {
      const double* const from = state_of(lane, first - first_).data + field * bundle.width;
      double* const row = to.data + (first_field + field) * to.stride + model;
#pragma GCC unroll 4
      for (size_t i = 0; i < count; ++i) row[i * models] = from[i * record];
    }
  };
  const Lane* lane = bundling_.lanes.data();
  const double* const counts = state_of(*lane, first - first_).data;
  const size_t record = bundling_.bundles[0].record();
  for (size_t i = 0; i < count; ++i) reached[i] |= counts[i * record] != 0;
  const Lane& weight = job_.data.is_weighted() ? *++lane : *lane;
  for (size_t model = 0; model < models; ++model) {
    for_each_state(job_.statistics, [&](Reducer /*reducer*/, size_t field) {
      copy(field == 0 ? weight : *++lane, model, field);
    });
  }
}

}  // namespace fusedloss
