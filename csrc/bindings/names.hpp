// The names by which Python and the extension speak of each enumeration's members.
#pragma once

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string>

#include "runtime/job.hpp"

namespace fusedloss {

enum class Reduction : unsigned char { mean, sum, none };

template <class Choice>
struct Named {
  std::string_view name;
  Choice choice;
};

#define FL_NAMED(Choice, member) \
  Named<Choice> { #member, Choice::member }

inline constexpr std::array reductions{FL_NAMED(Reduction, mean), FL_NAMED(Reduction, sum),
                                       FL_NAMED(Reduction, none)};
inline constexpr std::array nan_policies{FL_NAMED(NanPolicy, raise), FL_NAMED(NanPolicy, omit),
                                         FL_NAMED(NanPolicy, omit_any),
                                         FL_NAMED(NanPolicy, propagate)};
inline constexpr std::array reducers{FL_NAMED(Reducer, total), FL_NAMED(Reducer, largest),
                                     FL_NAMED(Reducer, variance), FL_NAMED(Reducer, covariance),
                                     FL_NAMED(Reducer, count)};
inline constexpr std::array fault_kinds{
    FL_NAMED(Fault::Kind, bad_weight),     FL_NAMED(Fault::Kind, missing),
    FL_NAMED(Fault::Kind, outside_domain), FL_NAMED(Fault::Kind, no_limit),
    FL_NAMED(Fault::Kind, cancelling),     FL_NAMED(Fault::Kind, faint)};

#undef FL_NAMED

template <class Choice, size_t N>
Choice named(const std::array<Named<Choice>, N>& known, std::string_view name) {
  const auto found = std::ranges::find(known, name, &Named<Choice>::name);
  if (found == known.end()) throw std::invalid_argument("no such choice: " + std::string(name));
  return found->choice;
}

template <class Choice, size_t N>
std::string_view name_of(const std::array<Named<Choice>, N>& known, Choice choice) {
  return std::ranges::find(known, choice, &Named<Choice>::choice)->name;
}

}  // namespace fusedloss
