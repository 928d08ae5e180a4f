// Runs a user's formula inside the fused loop.
#pragma once

#include "kernels/composed.hpp"
#include "kernels/fused.hpp"
#include "losses/operations.hpp"

namespace fusedloss {
namespace {

// Enough vectors to pay for an instruction's dispatch, and few enough for any set's registers.
constexpr int slot_vectors = 8;
using Slot = Pack<T, slot_vectors>;
static_assert(Slot::size <= longest_step);

FL_INLINE T* slot_at(T* slots, size_t number) { return slots + number * Slot::size; }

// A function needs the registers for itself, so it goes from slot to slot.
template <Operation Which>
[[gnu::noinline]] void apply_function(const T* a, const T* b, const T* c, T* to) {
  using V = Pack<T, sizeof(Vector) == cache_line ? 4 : 2>;
#pragma GCC unroll 1
  for (size_t i = 0; i < Slot::size; i += V::size) {
    operate<Which>(V::load(a + i), V::load(b + i), V::load(c + i)).store(to + i);
  }
}

template <unsigned Sources, size_t K>
FL_INLINE Slot operand(const Slot& held, T* slots, const Instruction& next) {
  if constexpr (source_of(Sources, K) == Source::held) {
    return held;
  } else if constexpr (source_of(Sources, K) == Source::constant) {
    return static_cast<double>(*slot_at(slots, next.from[K]));
  } else {
    return Slot::load(slot_at(slots, next.from[K]));
  }
}

consteval bool is_used(Operation operation, unsigned sources) {
  int held = 0;
  for (size_t k = 0; k < most_operands; ++k) {
    if (source_of(sources, k) == Source::held) held += can_hold(operation, k) ? 1 : 2;
  }
  return held == (operation == Operation::load ? 0 : 1);
}

template <Operation Which, unsigned Sources>
FL_INLINE void apply_arithmetic(Slot& held, T* slots, const Instruction& next) {
  if constexpr (!is_used(Which, Sources)) {
    __builtin_unreachable();
  } else if constexpr (arity(Which) == 1) {
    held = operate<Which>(operand<Sources, 0>(held, slots, next), held, held);
  } else if constexpr (arity(Which) == 2) {
    held = operate<Which>(operand<Sources, 0>(held, slots, next),
                          operand<Sources, 1>(held, slots, next), held);
  } else {
    held = operate<Which>(operand<Sources, 0>(held, slots, next),
                          operand<Sources, 1>(held, slots, next),
                          operand<Sources, 2>(held, slots, next));
  }
}

[[gnu::noinline]] void interpret(const Instruction* next, const Instruction* end, T* slots) {
  Slot held = 0.0;
  for (; next != end; ++next) {
    // clang-format off
    switch (next->code) {
#define FL_CASE(name, sources)                                         \
      case code_of(Operation::name, sources):                          \
        apply_arithmetic<Operation::name, sources>(held, slots, *next); \
        break;
#define FL_CASES_1(name, k) FL_CASE(name, k) FL_CASE(name, (k) + 1) FL_CASE(name, (k) + 2)
#define FL_CASES_2(name, k) FL_CASES_1(name, k) FL_CASES_1(name, (k) + 3) FL_CASES_1(name, (k) + 6)
#define FL_CASES_3(name, k) FL_CASES_2(name, k) FL_CASES_2(name, (k) + 9) FL_CASES_2(name, (k) + 18)
#define FL_CASES(name, count, ...) FL_CASES_##count(name, 0)
#define FL_CALL(name, ...)                                             \
      case code_of(Operation::name, 0):                                \
        apply_function<Operation::name>(slot_at(slots, next->from[0]), \
            slot_at(slots, next->from[1]),                             \
            slot_at(slots, next->from[2]), slot_at(slots, next->to));  \
        held = 0.0;                                                    \
        continue;
      FL_ARITHMETIC(FL_CASES)  // NOLINT(bugprone-branch-clone)
      FL_FUNCTIONS(FL_CALL)
#undef FL_CALL
#undef FL_CASES
#undef FL_CASES_3
#undef FL_CASES_2
#undef FL_CASES_1
#undef FL_CASE
      default: __builtin_unreachable();
    }
    // clang-format on
    if (next->to != Instruction::nowhere) held.store(slot_at(slots, next->to));
  }
}

// A derivative that stays in its slot until it is scaled. At a weight of 0 it may be anything.
struct InSlot {
  const T* slot;

  FL_INLINE Slot operator*(const Slot& scale) const {
    return select(scale == 0.0, 0.0, Slot::load(slot) * scale);
  }
};

// In the shape of Terms, which would be too large for the registers.
struct SlotTerms {
  Slot value;
  InSlot grad, hess;
  Derivatives<InSlot> further[most_predicted - 1];
};

// A formula as the fused loop sees it.
template <size_t Predicted, int Order>
struct Interpreted : Traits {
  static constexpr size_t predicted = Predicted;
  static constexpr int cost = 5;  // Too high to be worth a bare copy of the loop.
  static constexpr bool may_refuse_ones = true;

  const Instruction *begin, *end;
  T* slots;
  const T* results[result_count];

  // A store that misses the cache would hold up all the stores to slots behind it.
  FL_INLINE static void prepare(const Block<T>& block, size_t i) {
    if (block.streamed != 0) return;
    if (block.results[value] != nullptr) prefetch<Slot>(block.results[value], i, 0);
    for (size_t k = 0; k < Predicted; ++k) {
      if constexpr (Order > 0) prefetch<Slot>(block.results[grad + k], i, 0);
      if constexpr (Order > 1) prefetch<Slot>(block.results[hess + k], i, 0);
    }
  }

  FL_INLINE SlotTerms operator()(const Point<Slot>& at) const {
    at.y.store(slot_at(slots, target));
    at.p.store(slot_at(slots, prediction));
    if constexpr (Predicted > 1) at.further[0].store(slot_at(slots, prediction + 1));
    if constexpr (Predicted > 2) at.further[1].store(slot_at(slots, prediction + 2));
    Slot inputs = fma(at.y, Slot(0.0), at.p);
    if constexpr (Predicted > 1) inputs = fma(inputs, Slot(0.0), at.further[0]);
    if constexpr (Predicted > 2) inputs = fma(inputs, Slot(0.0), at.further[1]);
    const bool are_finite = xsimd::all(((inputs * 0.0).folded() == 0.0).lanes);
    interpret(begin, end, slots);
    Slot checked = Slot::load(results[value]);
#pragma GCC unroll 1
    for (size_t k = 0; !are_finite && k <= Predicted; ++k)
      checked = watching(slot_at(slots, k), checked);
#pragma GCC unroll 3
    for (size_t k = 0; k < Predicted; ++k) {
      if constexpr (Order > 0) checked = watching(results[grad + k], checked);
      if constexpr (Order > 1) checked = watching(results[hess + k], checked);
    }
    return {
        checked,
        {results[grad]},
        {results[hess]},
        {{{results[grad + 1]}, {results[hess + 1]}}, {{results[grad + 2]}, {results[hess + 2]}}}};
  }

 private:
  // Any input or derivative that is not finite makes the value NaN, whatever the formula does.
  FL_INLINE static Slot watching(const T* slot, const Slot& x) {
    return fma(Slot::load(slot), Slot(0.0), x);
  }
};

template <size_t Predicted, int Order>
constexpr int lock_step<Interpreted<Predicted, Order>> = slot_vectors;

template <size_t Predicted, int Order>
Sums run_formula(const void* erased, const Block<T>& block) {
  const Formula& formula = *static_cast<const Formula*>(erased);
  const Routine& routine = formula.by_order[Order];
  T* const slots = static_cast<T*>(formula.room(routine.slot_count * sizeof(Slot)));
  for (size_t k = 0; k < routine.constant_count; ++k) {
    Slot(routine.constants[k]).store(slot_at(slots, 1 + Predicted + k));
  }
  Interpreted<Predicted, Order> loss{{}, routine.begin, routine.end, slots, {}};
  for (size_t k = 0; k < result_count; ++k) loss.results[k] = slot_at(slots, routine.results[k]);
  return fused<Interpreted<Predicted, Order>, Order>(&loss, block);
}

}  // namespace
}  // namespace fusedloss
