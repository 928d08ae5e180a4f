#include "runtime/design.hpp"

#include <bit>
#include <cmath>
#include <utility>
#include <vector>

#include "platform/threads.hpp"
#include "runtime/contiguous.hpp"
#include "runtime/sparse.hpp"

namespace fusedloss {
namespace {

constexpr size_t line_of_doubles = cache_line / sizeof(double);

constexpr size_t round_up(size_t size, size_t grain) { return divide_up(size, grain) * grain; }

// Unset numbers that start on a cache line.
class Room {
 public:
  explicit Room(size_t size)
      : owned_(std::make_unique_for_overwrite<double[]>(size + line_of_doubles)) {}

  [[nodiscard]] double* data() const {
    return reinterpret_cast<double*>(
        round_up(reinterpret_cast<uintptr_t>(owned_.get()), cache_line));
  }

 private:
  std::unique_ptr<double[]> owned_;
};

bool is_constant(const Pass& pass) {
  for (size_t head = 0; head < pass.heads; ++head) {
    const double* const coef = pass.coef + head * pass.matrix.width();
    if (std::any_of(coef, coef + pass.matrix.columns, [](double x) { return x != 0; }))
      return false;
  }
  return true;
}

// How a pass is cut into blocks and tasks.
struct Cuts {
  explicit Cuts(const Pass& pass) {
    const Matrix& matrix = pass.matrix;
    const size_t width = matrix.width();
    const bool whole_grams = pass.curvatures != 0 && !pass.only_diagonals;
    packs = whole_grams && !matrix.is_sparse();
    products = pass.slopes * width;
    gram = pass.only_diagonals ? width : width * width;
    grams = pass.curvatures * gram;

    // A block is read twice, best from the first-level cache. But each costs a call of the loss,
    // and short runs of a column come slowly from memory.
    const size_t row_bytes = std::max<size_t>(matrix.columns * matrix.itemsize(), 1);
    if (matrix.is_sparse()) {
      step = 512;
    } else if (matrix.by_columns) {
      step = !matrix.is_double ? 512 : matrix.columns > 32 ? 256 : 128;
    } else {
      step = std::clamp<size_t>(std::bit_floor((16 << 10) / row_bytes), 64, 512);
    }
    // A dot product must be long enough to pay for adding up its lanes.
    block = packs ? std::max<size_t>(step, width > 32 ? 256 : 128) : step;
    gram_fetches = packs && width >= 16;
    // Fits start from a constant, which takes no product. A bad feature still shows in the slopes'.
    predicts = pass.heads != 0 && (pass.slopes == 0 || !is_constant(pass));

    const auto entries = static_cast<double>(
        matrix.is_sparse() ? matrix.stored / std::max<size_t>(matrix.rows, 1) + 1 : width);
    const auto products_a_row =
        static_cast<double>(pass.heads + pass.slopes + pass.curvatures) +
        (whole_grams ? static_cast<double>(pass.curvatures) * entries / 4 : 0);
    const double cost = pass.rule_cost + entries * products_a_row * (matrix.is_sparse() ? 6 : 0.5);
    const int row_cost = static_cast<int>(std::min(cost, 1e6)) + 1;
    nanoseconds = estimated_nanoseconds(matrix.rows, row_cost, sizeof(double)) / 2;
    task_rows = range_length(
        matrix.rows, std::min(task_count(matrix.rows, row_cost), affordable_tasks()), 1, block);
    tasks = std::max<size_t>(divide_up(matrix.rows, task_rows), 1);
  }

  // Each task has sums of its own, which take memory, and time to clear and to merge.
  [[nodiscard]] size_t affordable_tasks() const {
    const size_t bytes = (products + grams + 1) * sizeof(double);
    const size_t few = std::clamp<size_t>((256 << 20) / bytes, 2, 16);
    const size_t by_memory = std::clamp<size_t>((8 << 20) / bytes, few, 64);
    const double by_time = nanoseconds / static_cast<double>(bytes);
    return std::bit_floor(
        static_cast<size_t>(std::clamp(by_time, 1.0, static_cast<double>(by_memory))));
  }

  bool packs;
  // The symmetric update is long enough to hide the fetching of the next block.
  bool gram_fetches;
  bool predicts;
  size_t products, gram, grams;  // Sizes.
  size_t step, block, task_rows, tasks;
  double nanoseconds;
};

struct TaskSums {
  double *products, *grams;
};

// One thread's worker.
class Worker {
 public:
  Worker(const Pass& pass, const Cuts& cuts, const MakeRule& make_rule)
      : pass_(pass),
        matrix_(pass.matrix),
        cuts_(cuts),
        kernels_(design_kernels(pass.isa)),
        dense_(kernels_.dense[matrix_.is_double ? 1 : 0][matrix_.by_columns ? 1 : 0]),
        sum_(pass.isa.tiles<double>().sum),
        by_row_((pass.heads + pass.slopes + pass.curvatures) * cuts.block + longest_step),
        // The odd line keeps the panel's columns out of each other's cache sets.
        panel_stride_(cuts.block + line_of_doubles),
        panel_(cuts.packs ? (widest_strip + matrix_.width()) * panel_stride_ : 0),
        zeros_(matrix_.is_sparse() && !pass.only_diagonals ? 0 : matrix_.columns),
        room_{by_row_.data(), by_row_.data() + pass.heads * cuts.block,
              by_row_.data() + (pass.heads + pass.slopes) * cuts.block, cuts.block, cuts.step},
        rule_(make_rule(room_)) {
    if (cuts.packs && matrix_.intercept) {
      std::fill_n(panel().data + matrix_.columns * panel_stride_, cuts.block, 1.0);
    }
  }

  Findings run(size_t task, TaskSums sums) {
    std::fill_n(sums.products, cuts_.products, 0.0);
    std::fill_n(sums.grams, cuts_.grams, 0.0);
    Findings findings;
    const size_t end = std::min((task + 1) * cuts_.task_rows, matrix_.rows);
    for (size_t first = task * cuts_.task_rows; first < end && !findings.fault;
         first += cuts_.block) {
      with_block(first, std::min(cuts_.block, end - first), [&](const auto& block) {
        predict_heads(block, findings);
        rule_->apply(first, block.rows, findings);
        if (!findings.fault) add_block(block, sums);
      });
    }
    return findings;
  }

 private:
  template <class Use>
  void with_block(size_t first, size_t count, const Use& use) const {
    if (!matrix_.is_sparse()) {
      const ptrdiff_t skipped = static_cast<ptrdiff_t>(first * matrix_.itemsize()) *
                                (matrix_.by_columns ? 1 : matrix_.stride);
      return use(DenseBlock{static_cast<const char*>(matrix_.values) + skipped, matrix_.stride,
                            count, matrix_.columns,
                            matrix_.centre != nullptr ? matrix_.centre : zeros_.data()});
    }
    const auto typed = [&]<class T, class Index>(T /*value*/, Index /*index*/) {
      use(SparseBlock<T, Index>{static_cast<const T*>(matrix_.values),
                                static_cast<const Index*>(matrix_.indices),
                                static_cast<const Index*>(matrix_.starts) + first, matrix_.stored,
                                count, matrix_.columns});
    };
    const auto indexed = [&](auto value) {
      matrix_.has_wide_indices ? typed(value, int64_t{}) : typed(value, int32_t{});
    };
    matrix_.is_double ? indexed(double{}) : indexed(float{});
  }

  template <class Rows>
  void predict_heads(const Rows& block, Findings& findings) {
    for (size_t head = 0; head < pass_.heads; ++head) {
      const double* const coef = pass_.coef + head * matrix_.width();
      const double intercept = matrix_.intercept ? coef[matrix_.columns] : 0;
      double* const to = room_.predictions + head * cuts_.block;
      if (!cuts_.predicts) {
        std::fill_n(to, block.rows, intercept);
      } else if constexpr (std::is_same_v<Rows, DenseBlock>) {
        dense_.predict(fetching(block, false), coef, intercept, to);
      } else {
        block.predict(coef, intercept, to);
      }
    }
    // Otherwise a bad feature shows in the products.
    if (pass_.heads != 0 && pass_.slopes == 0) {
      findings.finite = findings.finite && std::isfinite(sum_(room_.predictions, block.rows));
    }
  }

  template <class Rows>
  void add_block(const Rows& block, TaskSums sums) {
    // The curvatures come straight after the slopes.
    for (size_t k = 0; k < pass_.slopes + pass_.curvatures; ++k) {
      double* const factors = room_.slopes + k * cuts_.block;
      std::fill(factors + block.rows, factors + round_up(block.rows, row_grain), 0.0);
    }
    for (size_t k = 0; k < pass_.slopes; ++k) {
      const double* const factors = room_.slopes + k * cuts_.block;
      double* const to = sums.products + k * matrix_.width();
      add_products(block, factors, to);
      if (matrix_.intercept) to[matrix_.columns] += sum_(factors, block.rows);
    }
    if constexpr (std::is_same_v<Rows, DenseBlock>) {
      if (cuts_.packs) dense_.pack(block, panel());
    }
    for (size_t k = 0; k < pass_.curvatures; ++k) {
      const double* const factors = room_.curvatures + k * cuts_.block;
      double* const to = sums.grams + k * cuts_.gram;
      if (pass_.only_diagonals) {
        add_squares(block, factors, to);
        if (matrix_.intercept) to[matrix_.columns] += sum_(factors, block.rows);
      } else {
        add_gram(block, factors, to);
      }
    }
  }

  void add_products(const DenseBlock& block, const double* factors, double* to) {
    dense_.add_products(fetching(block, true), factors, to);
  }
  void add_squares(const DenseBlock& block, const double* factors, double* to) {
    dense_.add_squares(fetching(block, true), factors, to);
  }
  void add_gram(const DenseBlock& block, const double* factors, double* to) {
    kernels_.add_gram(panel(), block.rows, matrix_.width(), factors, panel_.data(), to,
                      cuts_.gram_fetches ? after(block) : Runs{});
  }

  // The first and the second reading of a block each fetch half of the next.
  [[nodiscard]] DenseBlock fetching(DenseBlock block, bool second) const {
    if (cuts_.gram_fetches) return block;
    const bool shared = cuts_.predicts && pass_.slopes != 0;
    block.fetch = shared ? DenseBlock::Fetch::half : DenseBlock::Fetch::whole;
    block.fetch_from = block.rows + (shared && second ? block.rows / 2 : 0);
    return block;
  }

  // The memory of the next block.
  [[nodiscard]] Runs after(const DenseBlock& block) const {
    const size_t size = matrix_.itemsize();
    const auto start = reinterpret_cast<uintptr_t>(block.data);
    const ptrdiff_t stride = block.stride * static_cast<ptrdiff_t>(size);
    const size_t column = block.rows * size;
    if (matrix_.by_columns) return {start + column, stride, column, block.columns};
    const uintptr_t next = start + block.rows * static_cast<size_t>(stride);
    if (std::cmp_equal(block.stride, block.columns)) return {next, 0, block.columns * column, 1};
    return {next, stride, block.columns * size, block.rows};
  }

  void add_products(const auto& block, const double* factors, double* to) {
    block.add_products(factors, to);
  }
  void add_squares(const auto& block, const double* factors, double* to) {
    block.add_squares(factors, zeros_.data(), to);
  }
  void add_gram(const auto& block, const double* factors, double* to) {
    block.add_half_gram(factors, matrix_.intercept, to);
    if (matrix_.intercept) to[cuts_.gram - 1] += sum_(factors, block.rows) / 2;
  }

  // It lies after the strip.
  [[nodiscard]] Panel panel() const {
    return {panel_.data() + widest_strip * panel_stride_, panel_stride_};
  }

  const Pass& pass_;
  const Matrix& matrix_;
  const Cuts& cuts_;
  const DesignKernels& kernels_;
  const DenseKernels& dense_;
  double (*sum_)(const double*, size_t);
  Room by_row_;
  size_t panel_stride_;
  Room panel_;
  std::vector<double> zeros_;
  BlockRoom room_;
  std::unique_ptr<RowRule> rule_;
};

// From its lower triangle, or from two halves that add up.
void make_symmetric(double* matrix, size_t width, bool from_halves) {
  constexpr size_t side = 32;
  for (size_t band = 0; band < width; band += side) {
    for (size_t i = band; i < width; ++i) {
      for (size_t j = band; j < std::min(band + side, i + 1); ++j) {
        double& lower = matrix[i * width + j];
        double& upper = matrix[j * width + i];
        if (from_halves) lower += upper;
        upper = lower;
      }
    }
  }
}

}  // namespace

Findings run_pass(const Pass& pass, const MakeRule& make_rule) {
  const Cuts cuts(pass);
  const size_t stride = round_up(cuts.products + cuts.grams, 2 * line_of_doubles);
  const Room partial((cuts.tasks - 1) * stride);
  const auto sums_of = [&](size_t task) -> TaskSums {
    if (task == 0) return {pass.products, pass.grams};
    double* const own = partial.data() + (task - 1) * stride;
    return {own, own + cuts.products};
  };
  std::vector<Findings> found(cuts.tasks);
  run_tasks(cuts.tasks, cuts.nanoseconds, [&](Tasks& tasks) {
    Worker worker(pass, cuts, make_rule);
    while (const auto task = tasks.next()) found[*task] = worker.run(*task, sums_of(*task));
  });
  for (const Findings& each : found) {
    if (each.fault) throw Fault(*each.fault);
  }

  const auto add = design_kernels(pass.isa).add;
  fold_by_halves(cuts.tasks, [&](size_t from, size_t pairs) {
    for (size_t i = 0; i < pairs; ++i) {
      add(sums_of(from + i).products, sums_of(i).products, cuts.products);
      add(sums_of(from + i).grams, sums_of(i).grams, cuts.grams);
      found[i].value.merge(found[from + i].value);
      found[i].weight.merge(found[from + i].weight);
      found[i].finite = found[i].finite && found[from + i].finite;
    }
  });
  Findings all = found[0];
  const size_t width = pass.matrix.width();
  for (size_t k = 0; k < pass.curvatures; ++k) {
    double* const gram = pass.grams + k * cuts.gram;
    if (!pass.only_diagonals) make_symmetric(gram, width, pass.matrix.is_sparse());
    for (size_t j = 0; j < width; ++j) {
      all.finite = all.finite && std::isfinite(gram[pass.only_diagonals ? j : j * width + j]);
    }
  }
  all.finite = all.finite && std::all_of(pass.products, pass.products + cuts.products,
                                         [](double x) { return std::isfinite(x); });
  return all;
}

const DesignKernels& design_kernels([[maybe_unused]] const Isa& isa) {
#ifdef __x86_64__
  if (isa.name == "avx512") return design_avx512;
  return isa.name == "avx2" ? design_avx2 : design_sse2;
#else
  return design_neon;
#endif
}

}  // namespace fusedloss
