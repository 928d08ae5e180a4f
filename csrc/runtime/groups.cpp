// The sweep for elements that name their own cells.
//
// A task adds one part of the elements to one band of the cells. The parts depend on the data
// alone. The bands may depend on the threads, as a cell meets its elements in order whatever its
// band.
#include <bit>

#include "runtime/group_table.hpp"

namespace fusedloss {
namespace {

class GroupSweep {
 public:
  GroupSweep(const Job& job, const Groups& groups, Sink sink, bool* seen)
      : job_(job),
        groups_(groups),
        sink_(sink),
        seen_(seen),
        bundling_(job),
        size_(job.data.layout.size()),
        tiles_(divide_up(size_, tile_size)),
        cells_(groups.cells()),
        width_(cells_) {
    // Each part has a table of its own, which must be cheap beside the part's elements.
    constexpr size_t most_parts = 16;
    const size_t affordable = size_ / (256 * cells_);
    if (affordable < 2 && cells_ > cell_batch && size_ > smallest_task && find_narrow_bands())
      return;
    parts_ = std::bit_floor(std::min({std::max<size_t>(affordable, size_ >= 16 * cells_ ? 2 : 1),
                                      size_ / smallest_task + 1, most_parts}));
    // Every band works out every element, so there are no more than the threads can take at once,
    // and few even then: the memory is shared, and on busy cores one thread may get them all.
    constexpr size_t most_bands = 4;
    if (affordable < 2 && size_ > smallest_task) {
      const size_t bands =
          std::clamp<size_t>(static_cast<size_t>(thread_limit()) / parts_, 1, most_bands);
      width_ = divide_up(cells_, bands * cell_batch) * cell_batch;
    }
  }

  Escapes run() {
    const size_t bands = divide_up(cells_, width_);
    std::vector<std::optional<GroupTable>> kept(parts_ > 1 ? bands * parts_ : 0);
    // Adding to a cell takes about a nanosecond a bundle.
    const double nanoseconds =
        job_.nanoseconds() + static_cast<double>(size_ * bundling_.bundles.size());
    Escapes escapes = run_tiles(job_, bands * parts_, nanoseconds, [&](Tile& tile, Tasks& mine) {
      std::optional<GroupTable> own;
      while (const auto task = mine.next()) {
        std::optional<GroupTable>& table = parts_ > 1 ? kept[*task] : own;
        if (!table) table.emplace(job_, groups_, bundling_, std::min(width_, cells_));
        const size_t first = *task / parts_ * width_;
        const size_t end = std::min(first + width_, cells_);
        tile.optimistically([&] {
          table->reset(first, end - first);
          fill(*table, tile, *task / parts_, *task % parts_);
          for (size_t at = first; parts_ == 1 && at < end; at += cell_batch) emit({&table, 1}, at);
        });
      }
    });
    if (parts_ == 1) return escapes;

    escapes.merge(for_each_batch(cells_, parts_ * bundling_.per_cell, [&](size_t first, size_t) {
      emit(std::span(kept).subspan(first / width_ * parts_, parts_), first);
    }));
    return escapes;
  }

 private:
  [[nodiscard]] size_t length_of(size_t tile) const {
    return std::min(tile_size, size_ - tile * tile_size);
  }

  // Data that is more or less sorted has few cells near each other in a tile. Then a band can be so
  // narrow that its table stays in cache, and yet few tiles are worked out twice.
  bool find_narrow_bands() {
    std::vector<Placed> placed(tiles_);
    const size_t tasks = task_count(size_, 1);
    run_tiles(job_, tasks, static_cast<double>(size_) / 4, [&](Tile& tile, Tasks& mine) {
      while (const auto task = mine.next()) {
        for (size_t i = tiles_ * *task / tasks; i < tiles_ * (*task + 1) / tasks; ++i) {
          tile.move_to(i * tile_size, length_of(i));
          placed[i] = place_tile(job_.data.isa, groups_, tile, length_of(i));
        }
      }
    });
    const size_t narrowest = std::min<size_t>(divide_up(cells_, 64 * cell_batch), 16) * cell_batch;
    for (size_t width = narrowest; 4 * width <= cells_; width *= 2) {
      const size_t bands = divide_up(cells_, width);
      size_t visits = 0;
      for (const Placed& each : placed) visits += each.highest / width - each.lowest / width + 1;
      if (visits > tiles_ + tiles_ / 4) continue;
      width_ = width;
      tiles_by_band_.resize(bands);
      for (size_t i = 0; i < tiles_; ++i) {
        for (size_t band = placed[i].lowest / width; band <= placed[i].highest / width; ++band) {
          tiles_by_band_[band].push_back(i);
        }
      }
      return true;
    }
    return false;
  }

  void fill(GroupTable& table, Tile& tile, size_t band, size_t part) const {
    const auto add = [&](size_t i) {
      if (tile.move_to(i * tile_size, length_of(i))) table.add(tile, i * tile_size, length_of(i));
    };
    if (!tiles_by_band_.empty()) {
      std::ranges::for_each(tiles_by_band_[band], add);
      return;
    }
    for (size_t i = tiles_ * part / parts_; i < tiles_ * (part + 1) / parts_; ++i) add(i);
  }

  // Merges one batch of cells from the tables of all the parts, and hands it to the sink.
  void emit(std::span<const std::optional<GroupTable>> tables, size_t first) const {
    const Isa& isa = job_.data.isa;
    const size_t models = job_.models().size();
    const size_t count = std::min(cell_batch, cells_ - first);
    const size_t stride = tables.size() * count * models;
    thread_local std::vector<double> room;
    room.resize(std::max(room.size(), job_.fields() * stride));
    const States states{room.data(), stride};
    bool reached[cell_batch] = {};
    for (size_t part = 0; part < tables.size(); ++part) {
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access): every task has filled its table.
      tables[part]->read(first, count, {states.data + part * count * models, stride}, reached);
    }
    fold_states(isa, job_.statistics, states, tables.size(), count * models);

    const size_t columns = groups_.columns_each;
    for (size_t group = divide_up(first, columns); group * columns < first + count; ++group) {
      seen_[group] = reached[group * columns - first];
    }
    const States to{sink_.data + first * models, cells_ * models};
    if (!sink_.poolings.empty()) {
      finish_states(isa, job_.statistics, states, {}, sink_.poolings, sink_.finish, to,
                    count * models);
      return;
    }
    for (size_t field = 0; field < job_.fields(); ++field) {
      std::copy_n(states.data + field * stride, count * models, to.data + field * to.stride);
    }
  }

  const Job& job_;
  const Groups& groups_;
  Sink sink_;
  bool* seen_;
  Bundling bundling_;
  size_t size_, tiles_, cells_;
  size_t width_;  // Of a band: all the cells, or whole batches.
  size_t parts_ = 1;
  std::vector<std::vector<size_t>> tiles_by_band_;  // Empty if each band reads every tile.
};

}  // namespace

Escapes sweep_groups(const Job& job, const Groups& groups, Sink sink, bool* seen) {
  if (job.data.layout.size() != 0 && groups.cells() != 0) {
    return GroupSweep(job, groups, sink, seen).run();
  }
  std::fill_n(seen, groups.count, false);
  sink.fill_empty(job, 1, groups.cells() * job.models().size());
  return {};
}

}  // namespace fusedloss
