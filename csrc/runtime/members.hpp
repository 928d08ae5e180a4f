// Ensembles. The walk has one element for each, and an operand with `members` holds all its
// numbers.
#pragma once

#include "runtime/dispatch.hpp"
#include "runtime/layout.hpp"

namespace fusedloss {

// The ensembles of one tile, in one working precision.
template <class T>
struct MemberTile {
  const Isa& isa;
  const Operand& members;
  const Operand& mask;
  const T* targets;
  size_t start, size;

  // Writes the three arguments of the loss EnsembleCrps, and up to a vector past their ends. The
  // first is NaN just if a member or the target is missing.
  void score(T* plain, T* fair, T* unit) const;
  // From the derivatives by the first two of those.
  void write_gradient(const T* by_plain, const T* by_fair, const Operand& to) const;
  // Gives all the members of an ensemble its one number.
  void write_alike(const T* numbers, const Operand& to) const;
};

// Time for an ensemble, in the units of Traits::cost.
int cost_of_members(size_t count);

}  // namespace fusedloss
