#include "runtime/linear.hpp"

#include "runtime/tile.hpp"

namespace fusedloss {
namespace {

class Reader {
 public:
  explicit Reader(const Isa& isa) : kernels_(isa.tiles<double>()) {}

  // At most a tile, which lasts until the next read.
  const double* read(const ByHead& from, size_t head, size_t first, size_t count) {
    const size_t start = head * from.rows + first;
    if (const double* direct = from.operand.in_place<double>(start, count)) return direct;
    gather(kernels_, from.operand, start, count, room_, spare_);
    return room_;
  }

 private:
  const TileKernels<double>& kernels_;
  Scratch<double>::Array room_, spare_;
};

class Predicting : public RowRule {
 public:
  Predicting(const BlockRoom& room, const Pass& pass, double* to)
      : room_(room), pass_(pass), to_(to) {}

  void apply(size_t first, size_t count, Findings& /*findings*/) override {
    for (size_t head = 0; head < pass_.heads; ++head) {
      std::copy_n(room_.predictions + head * room_.capacity, count,
                  to_ + head * pass_.matrix.rows + first);
    }
  }

 private:
  BlockRoom room_;
  const Pass& pass_;
  double* to_;
};

class Weighing : public RowRule {
 public:
  Weighing(const BlockRoom& room, const Pass& pass, const ByHead& weights, const ByHead& vectors)
      : room_(room), pass_(pass), weights_(weights), vectors_(vectors), reader_(pass.isa) {}

  void apply(size_t first, size_t count, Findings& /*findings*/) override {
    const auto copy = [&](const ByHead& from, size_t heads, double* to) {
      for (size_t head = 0; head < heads; ++head, to += room_.capacity) {
        from ? std::copy_n(reader_.read(from, head, first, count), count, to)
             : std::fill_n(to, count, 1.0);
      }
    };
    copy(pass_.heads != 0 ? weights_ : vectors_, pass_.slopes, room_.slopes);
    copy(weights_, pass_.curvatures, room_.curvatures);
    for (size_t head = 0; head < pass_.heads; ++head) {
      const size_t at = head * room_.capacity;
      design_kernels(pass_.isa).multiply(room_.predictions + at, room_.slopes + at, count);
    }
  }

 private:
  BlockRoom room_;
  const Pass& pass_;
  const ByHead& weights_;
  const ByHead& vectors_;
  Reader reader_;
};

// A Tile takes the block's predictions for a whole array of them, and so brings its precision
// ladder and its faults.
class Differentiating : public RowRule {
 public:
  Differentiating(const BlockRoom& room, const Pass& pass, const LinearLoss& loss)
      : room_(room),
        heads_(pass.heads),
        loss_(loss),
        kernels_(design_kernels(pass.isa)),
        statistic_(&loss.statistic),
        data_(loss.data),
        job_{data_, {&statistic_, 1}, &outputs_},
        tile_(job_),
        reader_(pass.isa) {
    outputs_.order = loss.order;
    wrap_around(data_.inputs[prediction], room.predictions, pass.matrix.rows);
    if (loss.order > 0) wrap_around(outputs_.results[grad], room.slopes, pass.matrix.rows);
    if (loss.order > 1) wrap_around(outputs_.results[hess], room.curvatures, pass.matrix.rows);
  }

  void apply(size_t first, size_t count, Findings& findings) override {
    for (size_t head = 0; loss_.offset && head < heads_; ++head) {
      kernels_.add(reader_.read(loss_.offset, head, first, count),
                   room_.predictions + head * room_.capacity, count);
    }
    tile_.fault.reset();
    for (size_t row = first; row < first + count; row += room_.step) {
      const size_t end = std::min(row + room_.step, first + count) * heads_;
      for (size_t start = row * heads_; start < end; start += tile_size) {
        const size_t size = std::min(tile_size, end - start);
        if (!tile_.move_to(start, size)) continue;
        const Values values = tile_.evaluate(0, false);
        findings.value.add(values.sum);
        findings.weight.add(data_.is_weighted() ? values.weight : static_cast<double>(size));
      }
    }
    findings.fault = tile_.fault;
    if (!loss_.floor || loss_.order < 2 || findings.fault) return;
    for (size_t head = 0; head < heads_; ++head) {
      const size_t at = head * room_.capacity;
      kernels_.floor(reader_.read(loss_.targets, head, first, count), room_.predictions + at,
                     room_.slopes + at, *loss_.floor, room_.curvatures + at, count);
    }
  }

 private:
  // Makes a (rows, heads) array whose blocks of rows all lie in the same memory.
  void wrap_around(Operand& operand, double* block, size_t rows) const {
    operand.data = reinterpret_cast<char*>(block);
    operand.ndim = 0;
    const auto head_stride = static_cast<ptrdiff_t>(room_.capacity * sizeof(double));
    if (heads_ > 1) operand.axes[operand.ndim++] = {heads_, head_stride};
    operand.axes[operand.ndim++] = {room_.capacity, sizeof(double)};
    operand.axes[operand.ndim++] = {rows / room_.capacity + 1, 0};
  }

  BlockRoom room_;
  size_t heads_;
  const LinearLoss& loss_;
  const DesignKernels& kernels_;
  const Statistic* statistic_;
  Data data_;
  Outputs outputs_;
  Job job_;
  Tile tile_;
  Reader reader_;
};

template <class Rule, class... Arguments>
Findings run_with(const Pass& pass, const Arguments&... arguments) {
  return run_pass(pass, [&](const BlockRoom& room) -> std::unique_ptr<RowRule> {
    return std::make_unique<Rule>(room, pass, arguments...);
  });
}

}  // namespace

Findings predict(const Pass& pass, double* to) { return run_with<Predicting>(pass, to); }

Findings weigh(const Pass& pass, const ByHead& weights, const ByHead& vectors) {
  return run_with<Weighing>(pass, weights, vectors);
}

Findings sum_loss(const Pass& pass, const LinearLoss& loss) {
  return run_with<Differentiating>(pass, loss);
}

}  // namespace fusedloss
