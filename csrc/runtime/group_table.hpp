// The states of a band of cells, for elements that name their own.
#pragma once

#include <memory>
#include <vector>

#include "runtime/sweep.hpp"

namespace fusedloss {

// Where a job's states lie. Each statistic of each model is one lane of a vector, and a bundle is
// the lanes that one kernel adds up together. No lane depends on those beside it.
struct Bundling {
  explicit Bundling(const Job& job);

  struct Bundle {
    Reducer reducer;
    size_t width = 0;
    size_t offset = 0;  // The numbers that a cell has in the bundles before this one.
    StretchKernel kernel = nullptr;

    [[nodiscard]] size_t record() const { return width * fields_of[static_cast<size_t>(reducer)]; }
  };

  struct Lane {
    // The models share these two. The count tells which groups have a row, even one of weight 0.
    static constexpr size_t count = ~size_t{0}, weight = count - 1;
    size_t model, statistic;
    size_t bundle = 0, slot = 0;
    bool is_last = false;  // Of its bundle.
  };

  std::vector<Bundle> bundles;
  std::vector<Lane> lanes;  // The count, any weight, and then model by model.
  size_t per_cell = 0;
};

class GroupTable {
 public:
  GroupTable(const Job& job, const Groups& groups, const Bundling& bundling, size_t capacity);

  // Empties the table, which then holds these cells.
  void reset(size_t first, size_t count);
  // Adds those of the tile's elements that belong to the table's cells.
  void add(Tile& tile, size_t start, size_t size);
  // Writes the states of some cells, each with its models side by side, and marks any that has had
  // an element.
  void read(size_t first, size_t count, States to, bool* reached) const;

 private:
  struct Release {
    void operator()(double* data) const { ::operator delete(data, std::align_val_t{cache_line}); }
  };

  // An input that lies in one piece.
  struct Stream {
    const char* data;
    size_t itemsize;
  };

  [[nodiscard]] States state_of(const Bundling::Lane& lane, size_t cell) const;
  void add_sum(const Bundling::Lane& lane, size_t cell, double sum);
  void add_long_runs(const Bundling::Lane& lane, const double* values, const Stretches& stretches);
  void add_bundle(const Bundling::Lane& last, const double* const* rows, const double* weights,
                  const Stretches& stretches, size_t next_tile);

  const Job& job_;
  const Groups& groups_;
  const Bundling& bundling_;
  std::unique_ptr<double, Release> data_;
  std::vector<Stream> streams_;
  size_t first_ = 0, count_ = 0;
};

// Finds the cell of each element of a tile. Throws std::out_of_range for a code that has none.
Placed place_tile(const Isa& isa, const Groups& groups, Tile& tile, size_t size);

}  // namespace fusedloss
