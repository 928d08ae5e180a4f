// Scores one ensemble in each lane of a vector. Compiled once for each instruction set (FL_ISA).
#include "kernels/ensemble.hpp"

#include <cstring>

#include "kernels/ensemble_sums.hpp"
#include "kernels/sorting.hpp"
#include "simd/lanes.hpp"

namespace fusedloss {
namespace {

template <class T>
using Vector = Pack<T, 1>;

// One member of each ensemble.
template <class T>
struct Member {
#if defined(__AVX512F__) || defined(__aarch64__)
  static constexpr size_t block = 16;
#else
  static constexpr size_t block = 8;
#endif
  Vector<T> x;

  // On every instruction set a NaN stays in at least one of the two.
  FL_INLINE friend void order(Member& a, Member& b) {
    const Vector<T> least = min(a.x, b.x);
#ifdef __AVX512F__
    // More of the processor's units can run this than a maximum.
    b.x = from_bits<T>(bits_of<T>(a.x.lanes) ^ bits_of<T>(b.x.lanes) ^ bits_of<T>(least.lanes));
#else
    b.x = max(b.x, a.x);
#endif
    a.x = least;
  }
};

// The same, with the place that it came from.
template <class T>
struct PlacedMember {
  static constexpr size_t block = Member<T>::block / 2;
  Vector<T> x, place;

  FL_INLINE friend void order(PlacedMember& a, PlacedMember& b) {
    const auto swap = b.x < a.x;
    const PlacedMember first = a;
    a = {select(swap, b.x, a.x), select(swap, b.place, a.place)};
    b = {select(swap, first.x, b.x), select(swap, first.place, b.place)};
  }
};

// Sorting leaves memory idle, so it fetches a vector's worth of ensembles, a little at a time.
template <class T>
class Fetcher {
 public:
  // By address, since they may lie past the array.
  FL_INLINE Fetcher(const MemberMatrix<T>& matrix, size_t first, size_t count)
      : next_(reinterpret_cast<uintptr_t>(matrix.data) + first * bytes(matrix.row_step)),
        step_(matrix.member_step == 1 ? sizeof(Vector<std::remove_const_t<T>>)
                                      : bytes(matrix.member_step)),
        left_(count) {}

  FL_INLINE void operator()() {
    constexpr size_t at_once = 8;
    if (left_ == 0) return;
#pragma GCC unroll 8
    for (size_t i = 0; i < at_once; ++i) {
      fetch(next_ + i * step_);
    }
    next_ += at_once * step_;
    left_ -= left_ < at_once ? left_ : at_once;
  }

 private:
  FL_INLINE static size_t bytes(ptrdiff_t step) { return static_cast<size_t>(step) * sizeof(T); }

  uintptr_t next_;
  size_t step_, left_;
};

// A vector's worth of ensembles from `first` on, or as many as are left.
template <class T>
class Batchful {
 public:
  using V = Vector<T>;

  FL_INLINE Batchful(const Ensembles<T>& all, size_t first)
      : rows(all.rows - first < V::size ? all.rows - first : V::size),
        all_(all),
        first_(first),
        from_(all.members.data + static_cast<ptrdiff_t>(first) * all.members.row_step) {}

  [[nodiscard]] FL_INLINE V targets() const {
    if (rows == V::size) return V::load(all_.targets + first_);
    T padded[V::size] = {};
    std::memcpy(padded, all_.targets + first_, rows * sizeof(T));
    return V::load(padded);
  }

  // Writes a vector for each member, and may write up to a vector's worth more.
  FL_INLINE void load(V* to) const {
    const auto [_, row_step, member_step] = all_.members;
    const size_t count = all_.count;
    // The last square of members overhangs into the rows that follow.
    const auto following = static_cast<ptrdiff_t>(all_.rows - first_ - rows) * row_step +
                           static_cast<ptrdiff_t>(all_.readable_after);
    if (rows == V::size && row_step == 1) {
      for (size_t k = 0; k < count; ++k) to[k] = V::load(member(0, k));
    } else if (rows == V::size && member_step == 1 &&
               following >= static_cast<ptrdiff_t>(-count % V::size)) {
      for (size_t k = 0; k < count; k += V::size) {
        V square[V::size];
#pragma GCC unroll 16
        for (size_t i = 0; i < V::size; ++i) square[i] = V::load(member(i, k));
        transpose(square);
#pragma GCC unroll 16
        for (size_t i = 0; i < V::size; ++i) to[k + i] = square[i];
      }
    } else {
      for (size_t k = 0; k < count; ++k) to[k] = 0.0;
      for (size_t i = 0; i < rows; ++i) {
        for (size_t k = 0; k < count; ++k) reinterpret_cast<T*>(to + k)[i] = *member(i, k);
      }
    }
  }

  size_t rows;

 private:
  [[nodiscard]] FL_INLINE const T* member(size_t row, size_t k) const {
    return from_ + static_cast<ptrdiff_t>(row) * all_.members.row_step +
           static_cast<ptrdiff_t>(k) * all_.members.member_step;
  }

  const Ensembles<T>& all_;
  size_t first_;
  const T* from_;
};

template <class T>
bool score(const Ensembles<T>& shared, T* plain, T* fair) {
  using V = Vector<T>;
  const Ensembles<T> given = shared;
  const size_t count = given.count;
  const size_t padded = padded_count<Member<T>>(count);
  auto* const sorted = reinterpret_cast<Member<T>*>(given.room);
  constexpr double least_normal = std::numeric_limits<T>::min();
  V doubts = 0.0;
  for (size_t first = 0; first < given.rows; first += V::size) {
    const Batchful<T> batch(given, first);
    batch.load(&sorted->x);
    for (size_t k = count; k < padded; ++k) sorted[k].x = infinity;
    Fetcher fetch_next(given.members, first + V::size, count);
    sort_lanes(sorted, count, [&] { fetch_next(); });
    const V y = batch.targets();
    const auto sums = ensemble_sums<V>(count, [&](size_t k) { return sorted[k].x - y; });
    const V own = sums.plain();
    const V other = sums.fair();
    const auto sound = (own < infinity) & ((own >= least_normal) | (sums.distances == 0.0)) &
                       ((other >= least_normal) | (sums.pairs == 0.0));
    select(sound, own, not_a_number).store(plain + first);
    other.store(fair + first);
    doubts = select(sound, doubts, 1.0);
  }
  return xsimd::none((doubts > 0.0).lanes);
}

// Tied members share the mean of their ranks, so the gradient doesn't depend on their order.
template <class T>
void differentiate(const Ensembles<T>& shared, const T* by_plain, const T* by_fair,
                   MemberMatrix<T> to) {
  using V = Vector<T>;
  const Ensembles<T> given = shared;
  const size_t count = given.count;
  const size_t padded = padded_count<PlacedMember<T>>(count);
  auto* const sorted = reinterpret_cast<PlacedMember<T>*>(given.room);
  V* const spare = reinterpret_cast<V*>(sorted + padded);
  const auto m = static_cast<double>(count);
  const V per_square = 1 / (m * m);
  const V per_pair = count > 1 ? 1 / (m * (m - 1)) : 0;
  constexpr double largest = std::numeric_limits<T>::max();
  for (size_t first = 0; first < given.rows; first += V::size) {
    const Batchful<T> batch(given, first);
    batch.load(spare);
    V place = 0.0;
    for (size_t k = 0; k < count; ++k, place = place + 1.0) {
      // Neither infinity nor NaN may change places with the padding.
      sorted[k] = {select(spare[k] < largest, spare[k], largest), place};
    }
    for (size_t k = count; k < padded; ++k) sorted[k] = {infinity, 0.0};
    Fetcher fetch_next(given.members, first + V::size, count);
    Fetcher fetch_results(to, first + V::size, count);
    sort_lanes(sorted, count, [&] {
      fetch_results();
      fetch_next();
    });

    V below = 0.0;
    place = 0.0;
    spare[0] = below;
    for (size_t k = 1; k < count; ++k) {
      place = place + 1.0;
      spare[k] = below = select(sorted[k].x == sorted[k - 1].x, below, place);
    }
    const V y = batch.targets();
    const V plain_factor = V::load(by_plain + first);
    const V fair_factor = V::load(by_fair + first);
    V above = 0.0;
    V next = infinity;
    place = 0.0;
    for (size_t k = count; k-- > 0; place = place + 1.0) {
      const V x = sorted[k].x;
      above = select(x == next, above, place);
      next = x;
      const V side = select(x > y, V(1.0), select(x < y, V(-1.0), 0.0));
      const V pull = fma(side, m, above - spare[k]);  // A whole number, so nothing cancels.
      spare[k] = fma(pull * per_square, plain_factor, (pull - side) * per_pair * fair_factor);
    }

    for (size_t i = 0; i < batch.rows; ++i) {
      T* const row = to.data + static_cast<ptrdiff_t>(first + i) * to.row_step;
#pragma GCC unroll 4
      for (size_t k = 0; k < count; ++k) {
        const auto own = static_cast<ptrdiff_t>(reinterpret_cast<const T*>(&sorted[k].place)[i]);
        row[own * to.member_step] = reinterpret_cast<const T*>(spare + k)[i];
      }
    }
  }
}

}  // namespace

constinit const EnsembleTable FL_ISA::ensemble{{score<float>, differentiate<float>},
                                               {score<double>, differentiate<double>}};

}  // namespace fusedloss
