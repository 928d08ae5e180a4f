#include "runtime/members.hpp"

#include <bit>
#include <cmath>
#include <memory>
#include <optional>
#include <span>

#include "kernels/ensemble_sums.hpp"
#include "runtime/transfer.hpp"

namespace fusedloss {
namespace {

// The operand for a walk over every member, with those of an ensemble side by side.
Operand by_member(const Operand& ensembles) {
  Operand all = ensembles;
  const auto count = static_cast<ptrdiff_t>(all.members.extent);
  if (all && all.axes[0].stride == count * all.members.stride) {
    all.axes[0] = {all.axes[0].extent * all.members.extent, all.members.stride};
  } else if (all && count > 1) {
    all.ndim -= all.axes[0].extent == 1 ? 1 : 0;
    std::copy_n(ensembles.axes, all.ndim++, all.axes + 1);
    all.axes[0] = all.members;
  }
  all.members = {};
  return all;
}

// Empty unless a kernel can use these ensembles as they lie.
template <class T>
std::optional<MemberMatrix<T>> in_place(const Operand& operand, size_t start, size_t size) {
  constexpr auto itemsize = static_cast<ptrdiff_t>(sizeof(T));
  const auto [extent, stride] = operand.axes[0];
  char* const first = operand.address(start);
  if (operand.dtype != (itemsize == 4 ? Dtype::float32 : Dtype::float64) || operand.swapped ||
      start % extent + size > extent || stride % itemsize != 0 ||
      operand.members.stride % itemsize != 0 ||
      reinterpret_cast<uintptr_t>(first) % itemsize != 0) {
    return {};
  }
  return MemberMatrix<T>{reinterpret_cast<T*>(first), stride / itemsize,
                         operand.members.stride / itemsize};
}

// Working memory for a tile. It grows with the members of one ensemble, not with the ensembles.
template <class T>
class Workspace {
 public:
  Workspace(const MemberTile<T>& tile, size_t order)
      : tile_(tile),
        kernels_(tile.isa.template tiles<T>()),
        count_(tile.members.members.extent),
        order_(order),
        rows_at_once_(std::min(std::max<size_t>(std::bit_floor(4096 / count_), 16), tile.size)) {}

  // Calls visit(ensembles, how many came before) for the whole tile, or for one part at a time.
  template <class Visit>
  void for_parts(bool may_be_whole, const Visit& visit) {
    const size_t lines = room_per_member[order_] * (count_ + spare_members);
    const auto room = std::make_unique_for_overwrite<Line[]>(lines);
    const bool direct = !tile_.mask && in_place<const T>(tile_.members, tile_.start, tile_.size);
    const size_t step = direct && may_be_whole ? tile_.size : rows_at_once_;
    for (size_t done = 0; done < tile_.size; done += step) {
      const size_t rows = std::min(step, tile_.size - done);
      std::optional<MemberMatrix<const T>> own;
      if (direct) own = in_place<const T>(tile_.members, tile_.start + done, rows);
      const MemberMatrix<const T> members = own ? *own : dense<const T>(read(done, rows));
      visit(Ensembles<T>{members, tile_.targets + done, rows, count_, room[0].numbers,
                         direct ? 0 : longest_step},
            done);
    }
  }

  // Side by side, with NaN where one is masked.
  T* read(size_t first, size_t rows) {
    const auto convert = [&](const Operand& from, T* to) {
      gather(kernels_, by_member(from), (tile_.start + first) * count_, rows * count_, to,
             buffer(spare));
      return to;
    };
    T* const members = convert(tile_.members, buffer(converted));
    if (tile_.mask)
      kernels_.hide(members, convert(tile_.mask, buffer(staged)), members, rows * count_);
    return members;
  }

  T* stage() { return buffer(staged); }

  void write_staged(size_t first, size_t rows, const Operand& to) {
    scatter(kernels_, stage(), by_member(to), (tile_.start + first) * count_, rows * count_, false);
  }

  template <class Element>
  MemberMatrix<Element> dense(Element* data) const {
    return {data, static_cast<ptrdiff_t>(count_), 1};
  }

  [[nodiscard]] size_t rows_at_once() const { return rows_at_once_; }

 private:
  struct alignas(cache_line) Line {
    T numbers[cache_line / sizeof(T)];
  };
  enum Buffer : unsigned char { converted, staged, spare, buffer_count };

  T* buffer(Buffer which) {
    auto& own = buffers_[which];
    if (!own) own = std::make_unique_for_overwrite<T[]>(rows_at_once_ * count_ + longest_step);
    return own.get();
  }

  const MemberTile<T>& tile_;
  const TileKernels<T>& kernels_;
  size_t count_, order_, rows_at_once_;
  std::unique_ptr<T[]> buffers_[buffer_count];
};

template <class T>
struct Scores {
  T plain, fair, unit;
};

// The last resort for an ensemble. The unit brings its scores inside T's range.
template <class T>
Scores<T> score_in_wide(std::span<T> members, T y) {
  using Limits = std::numeric_limits<T>;
  if (std::ranges::any_of(members, [](T x) { return std::isnan(x); })) {
    return {Limits::quiet_NaN(), Limits::quiet_NaN(), 1};
  }
  std::ranges::sort(members);
  if (std::isinf(y) && (y == members.front() || y == members.back())) {
    return {Limits::infinity(), Limits::infinity(), 0};  // Their product says that it has no limit.
  }
  const auto sums =
      ensemble_sums<Wide>(members.size(), [&](size_t k) { return Wide(members[k]) - y; });
  const double unit = sums.plain() < 1.0 ? 0x1p-100 : sums.plain() > Limits::max() ? 4 : 1;
  return {static_cast<T>(to_double(sums.plain() / unit)),
          static_cast<T>(to_double(sums.fair() / unit)), static_cast<T>(unit)};
}

template <class T>
const EnsembleKernels<T>& kernels_of(const Isa& isa) {
  if constexpr (std::is_same_v<T, float>) {
    return isa.ensemble->single;
  } else {
    return isa.ensemble->wide;
  }
}

}  // namespace

template <class T>
void MemberTile<T>::score(T* plain, T* fair, T* unit) const {
  Workspace<T> work(*this, 0);
  bool sound = true;
  work.for_parts(true, [&](const Ensembles<T>& part, size_t done) {
    sound = kernels_of<T>(isa).score(part, plain + done, fair + done) && sound;
  });
  std::fill_n(unit, size, T{1});
  for (size_t i = 0; !sound && i < size; ++i) {
    if (!std::isnan(plain[i])) continue;
    Scores<T> found{targets[i], targets[i], 1};
    if (!std::isnan(targets[i]))
      found = score_in_wide<T>({work.read(i, 1), members.members.extent}, targets[i]);
    plain[i] = found.plain;
    fair[i] = found.fair;
    unit[i] = found.unit;
  }
}

template <class T>
void MemberTile<T>::write_gradient(const T* by_plain, const T* by_fair, const Operand& to) const {
  Workspace<T> work(*this, 1);
  const bool direct = in_place<T>(to, start, size).has_value();
  work.for_parts(direct, [&](const Ensembles<T>& part, size_t done) {
    const auto own = in_place<T>(to, start + done, part.rows);
    kernels_of<T>(isa).differentiate(part, by_plain + done, by_fair + done,
                                     own ? *own : work.dense(work.stage()));
    if (!own) work.write_staged(done, part.rows, to);
  });
}

template <class T>
void MemberTile<T>::write_alike(const T* numbers, const Operand& to) const {
  Workspace<T> work(*this, 0);
  for (size_t done = 0; done < size; done += work.rows_at_once()) {
    const size_t rows = std::min(work.rows_at_once(), size - done);
    isa.tiles<T>().repeat_each(numbers + done, rows, to.members.extent, work.stage());
    work.write_staged(done, rows, to);
  }
}

template struct MemberTile<float>;
template struct MemberTile<double>;

int cost_of_members(size_t count) {
  constexpr size_t ample = 1 << 16;
  return static_cast<int>(std::min(count * std::bit_width(count), ample));
}

}  // namespace fusedloss
