// Works out one tile at a time, in the narrowest precision that gets it right.
#pragma once

#include <array>
#include <optional>
#include <utility>

#include "runtime/loader.hpp"

namespace fusedloss {

// A tile's values for a reducer. One of the two precisions is set, if the values were kept.
struct Values {
  double sum = 0;
  double weight = 0;  // The tile's total, for a total under weights.
  const float* singles = nullptr;
  const float* single_weights = nullptr;
  const double* doubles = nullptr;
  const double* double_weights = nullptr;

  // Calls use(kernels, values, weights) in the precision that is set.
  template <class Use>
  void reduce(const Isa& isa, Reducer reducer, const Use& use) const {
    const auto which = static_cast<size_t>(reducer);
    if (singles != nullptr) use(isa.tiles<float>().reducers[which], singles, single_weights);
    if (doubles != nullptr) use(isa.tiles<double>().reducers[which], doubles, double_weights);
  }
};

// The factors of TileKernels::chain for one element.
struct Chain {
  Wide slope = 1.0, bend = 0.0;
};

// The sum of the elements' derivatives by a scalar argument.
struct ScalarDerivative {
  Sum ordinary;
  Wide huge = 0.0;  // The terms that could overflow it.

  void merge(const ScalarDerivative& other) {
    ordinary.merge(other.ordinary);
    huge = huge + other.huge;
  }
  [[nodiscard]] double sum() const { return to_double(huge + ordinary.sum().number); }
};

// By Result.
using ScalarDerivatives = std::array<ScalarDerivative, result_count>;

// One thread's worker.
class Tile {
 public:
  explicit Tile(const Job& job);

  // Reading the processor's flags costs as much as a cheap kernel on a tile. So `work`, which must
  // be repeatable, first runs with one look at the end, and again with full care if that fails.
  template <class Work>
  void optimistically(const Work& work) {
    if (!doubtful_) {
      trusting_ = true;
      work();
      trusting_ = false;
      doubtful_ = forget_flags() || doubtful_;
    }
    if (doubtful_) work();
  }

  // False if the tile is to be skipped, because the call is going to fail or start again.
  bool move_to(size_t start, size_t size);
  // The model that the next calls are about, among the job's.
  void select(size_t model);
  Values weights();
  // Also writes the job's outputs. `keep` asks for the values themselves, besides their sum.
  Values evaluate(size_t statistic, bool keep);
  // Keeps the values, in `room` if they are float64.
  Values evaluate_into(size_t statistic, double* room);
  const double* targets();
  const double* load(const Operand& operand, size_t slot);

  // All that float64 has met on this thread, in the reducers too.
  Escapes escapes();

  std::optional<Fault> fault;
  ScalarDerivatives scalar_derivatives;

 private:
  // Both lower the processor's range flags, and return whether any was raised.
  bool forget_flags();
  bool record_flags();
  template <class T>
  Block<T> prepare(Loader<T>& loader, const Statistic& statistic, bool keep, bool all_in_scratch);
  template <class T>
  std::optional<Values> attempt(Loader<T>& loader, const Statistic& statistic, bool keep);
  template <class T>
  std::pair<const T*, const T*> apply_slopes(Loader<T>& loader, const Block<T>& block);
  template <class T>
  Values deliver(Loader<T>& loader, const Statistic& statistic, const Block<T>& block, Sums sums);
  bool may_leave_domain(const Statistic& statistic);
  bool screen(const Statistic& statistic);
  Values repair(size_t statistic, bool screened);
  void take_root_limits(const Statistic& statistic, const Block<double>& block);
  void rework(size_t statistic, const Block<double>& block, size_t i, double w, Chain chain);
  void report(size_t i, Fault::Kind kind, size_t argument, size_t statistic = 0);

  const Job& job_;
  const Outputs& outputs_;
  Loader<float> singles_;
  Loader<double> doubles_;
  const Data* model_;
  double* room_ = nullptr;
  size_t start_ = 0, size_ = 0;
  size_t fault_start_ = 0;
  bool trusting_ = false, doubtful_;
  bool met_undefined_ = false, met_missing_ = false;
  EscapeWatch watch_;
  Escapes escapes_;
};

}  // namespace fusedloss
