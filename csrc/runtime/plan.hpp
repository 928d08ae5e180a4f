// Statistics to take in one sweep, and the values to make of them.
#pragma once

#include <algorithm>
#include <stdexcept>

#include "runtime/statistic.hpp"

namespace fusedloss {

class Plan {
 public:
  Plan(std::vector<Statistic> parts, std::vector<Pooling> rules)
      : poolings(std::move(rules)), owned_(std::move(parts)) {
    for (const Statistic& each : owned_) statistics.push_back(&each);
    const auto exists = [&](size_t at) { return at == Pooling::none || at < owned_.size(); };
    for (const Pooling& rule : poolings) {
      if (rule.above >= owned_.size() || !exists(rule.below) || !exists(rule.witness)) {
        throw std::invalid_argument("a pooling rule names a statistic that the plan lacks");
      }
    }
    is_one_loss = poolings.size() == 1 && poolings[0].above == 0;
    differentiable = is_one_loss && owned_[0].differentiable &&
                     owned_.size() == (poolings[0].below == 1 ? 2 : 1) && poolings[0].below != 0;
    is_separable = differentiable && poolings[0].is_direct();
  }
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  std::vector<const Statistic*> statistics;
  std::vector<Pooling> poolings;
  // There is one value, and it is made from the first statistic on.
  bool is_one_loss;
  // It has derivatives: those of the first statistic, over a second that has none.
  bool differentiable;
  // It is a plain mean or sum of the elements.
  bool is_separable;
  // As in Data.
  bool spares_undefined = false, refuses_weightless = false;

 private:
  std::vector<Statistic> owned_;
};

}  // namespace fusedloss
