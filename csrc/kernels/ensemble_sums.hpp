// The CRPS of sorted members, in vectors or in the wide type.
//
// It is written as a sum of terms that are never negative. Each is a member's distance from the
// target, times the number of members that lie beyond it, so nothing cancels.
#pragma once

#include "kernels/summaries.hpp"

namespace fusedloss {

template <class V>
struct EnsembleSums {
  V distances, pairs;
  double count;

  [[nodiscard]] FL_INLINE V plain() const { return (pairs * 2.0 + distances) / V(count * count); }
  // 0 for a single member.
  [[nodiscard]] FL_INLINE V fair() const {
    return count > 1 ? pairs / V(count * (count - 1) / 2) : pairs;
  }
};

// `error(k)` is the k-th lowest member less the target.
template <class V, class Error>
FL_INLINE EnsembleSums<V> ensemble_sums(size_t count, const Error& error) {
  constexpr size_t longest_plain_sum = 8;
  Total<V> distances;
  Total<V> pairs;
  V lower = 0.0;
  V higher = static_cast<double>(count - 1);
  for (size_t k = 0; k < count;) {
    V own_distances = 0.0;
    V own_pairs = 0.0;
    for (const size_t end = count - k < longest_plain_sum ? count : k + longest_plain_sum; k < end;
         ++k) {
      const V gap = error(k);
      const V beyond = select(gap > 0.0, higher, lower);
      V distance = abs(gap);
      own_distances = own_distances + distance;
      // The outermost member has no part in the fair score, even if it is infinite.
      if constexpr (V::size == 1) distance = select(beyond == 0.0, V(0.0), distance);
      own_pairs = fma(distance, beyond, own_pairs);
      lower = lower + 1.0;
      higher = higher - 1.0;
    }
    distances.add(own_distances);
    pairs.add(own_pairs);
  }
  return {distances.sum(), pairs.sum(), static_cast<double>(count)};
}

}  // namespace fusedloss
