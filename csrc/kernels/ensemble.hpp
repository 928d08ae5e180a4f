// The CRPS of ensembles and its gradient, as the runtime calls them.
#pragma once

#include "platform/compiler.hpp"

namespace fusedloss {

// Member k of ensemble i is at data[i·row_step + k·member_step].
template <class T>
struct MemberMatrix {
  T* data;
  ptrdiff_t row_step, member_step;
};

template <class T>
struct Ensembles {
  MemberMatrix<const T> members;
  const T* targets;
  size_t rows, count;
  // On a cache line, with `room_per_member` lines for each member and for `spare_members` more.
  T* room;
  size_t readable_after = 0;  // Elements past the last ensemble.
};

// The sort pads to a power of two, and a gradient also keeps each member's place and rank.
constexpr size_t room_per_member[] = {2, 5};
constexpr size_t spare_members = 16;

template <class T>
struct EnsembleKernels {
  // Writes whole vectors. Where it returns false, `plain` is NaN for some rows: those that have a
  // value that is not finite, or a result at an end of T's range.
  bool (*score)(const Ensembles<T>& given, T* plain, T* fair);
  // The gradient of by_plain·plain + by_fair·fair. It reads whole vectors of the two factors.
  void (*differentiate)(const Ensembles<T>& given, const T* by_plain, const T* by_fair,
                        MemberMatrix<T> to);
};

struct EnsembleTable {
  EnsembleKernels<float> single;
  EnsembleKernels<double> wide;
};

#define FL_DECLARE_ENSEMBLE(isa)       \
  namespace isa {                      \
  extern const EnsembleTable ensemble; \
  }

#ifdef __x86_64__
FL_DECLARE_ENSEMBLE(avx512)
FL_DECLARE_ENSEMBLE(avx2)
FL_DECLARE_ENSEMBLE(sse2)
#else
FL_DECLARE_ENSEMBLE(neon)
#endif

}  // namespace fusedloss
