// Runs a user's formula as the step of the fused loop.
#pragma once

#include "kernels/composed.hpp"
#include "kernels/fused.hpp"
#include "kernels/instructions.hpp"

namespace fusedloss {
namespace {

// Enough vectors to pay for an instruction's dispatch, and few enough for any set's registers.
constexpr int slot_vectors = 8;
using Slot = Pack<T, slot_vectors>;
static_assert(Slot::size <= longest_step);

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr bool has_spares = true;
#else
constexpr bool has_spares = false;
#endif

struct Machine {
  Slot weights;
  // The sum of the step's weighted values; and 0, or NaN if what it watched is not finite.
  Vector sum, alarm;
  const Instruction* instructions;
  T* slots;
  // Where each slot is read. An argument stays in its array, unless weights of 0 must hide some.
  const T** places;
  size_t predicted, order;
};

FL_INLINE T* slot_at(T* slots, size_t number) { return slots + number * Slot::size; }

// As many vectors as a function has registers for.
using Part = Pack<T, sizeof(Vector) == cache_line ? 4 : 2>;

template <Operation Which>
[[gnu::noinline]] void apply_in_memory(const T* a, const T* b, const T* c, T* to) {
#pragma GCC unroll 1
  for (size_t i = 0; i < Slot::size; i += Part::size) {
    operate<Which, Part>(Part::load(a + i), Part::load(b + i), Part::load(c + i), 0.0, 0.0)
        .store(to + i);
  }
}

template <Operation Which, class V>
FL_INLINE void apply_to_held(V& held) {
  if constexpr (V::size > Part::size) {
    apply_to_held<Which>(held.low);
    apply_to_held<Which>(held.high);
  } else {
    held = operate<Which>(held, held, held, held, held);
  }
}

template <Source From>
FL_INLINE Vector operand(const Vector& held, const Vector& first, const Vector& second,
                         const T* place, size_t offset) {
  if constexpr (From == Source::held) return held;
  if constexpr (From == Source::first_spare) return first;
  if constexpr (From == Source::second_spare) return second;
  if constexpr (From == Source::constant) return Vector::load(place);
  if constexpr (From == Source::slot) return Vector::load(place + offset);
}

// Written so, each is one instruction on x86, and keeps a NaN in `a` on every processor.
FL_INLINE Vector bounded_above(const Vector& a, const Vector& b) {
  return Batch<T>(b.lanes.data < a.lanes.data ? b.lanes.data : a.lanes.data);
}

FL_INLINE Vector bounded_below(const Vector& a, const Vector& b) {
  return Batch<T>(a.lanes.data < b.lanes.data ? b.lanes.data : a.lanes.data);
}

// A vector at a time, as the spares leave few registers.
template <Pattern P, class V>
FL_INLINE void apply_arithmetic(V& held, const V& first, const V& second, const T* const* from,
                                size_t offset) {
  if constexpr (V::size > Vector::size) {
    apply_arithmetic<P>(held.low, first.low, second.low, from, offset);
    apply_arithmetic<P>(held.high, first.high, second.high, from, offset + V::size / 2);
  } else {
    constexpr size_t count = arity(P.operation);
#define FL_OPERAND(k) \
  ((k) < count ? operand<P.sources[k]>(held, first, second, from[k], offset) : held)
    held = operate<P.operation, V>(FL_OPERAND(0), FL_OPERAND(1), FL_OPERAND(2), FL_OPERAND(3),
                                   FL_OPERAND(4));
#undef FL_OPERAND
  }
}

// At a weight of 0 a result may be anything.
template <class V>
FL_INLINE void weigh(V& x, const V& weights, const Vector& scale) {
  if constexpr (V::size > Vector::size) {
    weigh(x.low, weights.low, scale);
    weigh(x.high, weights.high, scale);
  } else {
    const Vector factor = scale * weights;
    x = select(factor == 0.0, 0.0, x) * factor;
  }
}

// A step is so long that it must look further ahead than a built-in loss does.
constexpr size_t further_ahead = 6 * Slot::size;

// A store that misses the cache would hold up all the stores to slots behind it.
FL_INLINE void put_and_fetch(const Block<T>& block, size_t result, size_t i, const Slot& x) {
  put(block, result, i, x);
  if ((block.streamed & (1U << result)) == 0) {
    prefetch<Slot>(block.results[result], i + further_ahead, 0);
  }
}

consteval bool needs_spares(const Pattern& pattern) {
  for (const Source source : pattern.sources) {
    if (source >= Source::first_spare) return true;
  }
  return pattern.operation == Operation::keep_first || pattern.operation == Operation::keep_second;
}

// False at the end of the routine.
template <size_t Code>
FL_INLINE bool execute(const Instruction& next, Slot& held, Slot& first, Slot& second,
                       Machine& machine, const T* const* places, const Block<T>& block, size_t i) {
  using enum Operation;
  constexpr Pattern pattern = patterns.all[Code];
  constexpr Operation which = pattern.operation;
  if constexpr (which == finish || (!has_spares && needs_spares(pattern))) {
    return false;
  } else if constexpr (which == store) {
    held.store(slot_at(machine.slots, next.to));
  } else if constexpr (which == keep_first) {
    first = held;
  } else if constexpr (which == keep_second) {
    second = held;
  } else if constexpr (which == watch) {
    machine.alarm = fma(held.folded(), Vector(0.0), machine.alarm);
  } else if constexpr (which == put_value) {
    if (is_weighted(block)) weigh(held, machine.weights, 1.0);
    if (block.results[value] != nullptr) put_and_fetch(block, value, i, held);
    machine.sum = held.folded();
  } else if constexpr (which == put_derivative) {
    if (is_weighted(block)) {
      weigh(held, machine.weights, block.scale);
    } else {
      held = held * block.scale;
    }
    put_and_fetch(block, next.to, i, held);
    machine.alarm = fma(held.folded(), Vector(0.0), machine.alarm);
  } else if constexpr (is_in_memory(which)) {
    apply_in_memory<which>(places[next.from[0]], places[next.from[1]], places[next.from[2]],
                           slot_at(machine.slots, next.to));
    held = first = second = 0.0;
  } else if constexpr (is_function(which)) {
    apply_to_held<which>(held);
    first = second = 0.0;
  } else {
    const T* const from[] = {places[next.from[0]], places[next.from[1]], places[next.from[2]],
                             places[next.from[3]], places[next.from[4]]};
    apply_arithmetic<pattern>(held, first, second, from, 0);
  }
  return true;
}

// Each piece of code jumps straight to the next: one branch, where a `switch` in a loop has two.
// clang-format off
#define FL_TEN(X, k) X(k##0) X(k##1) X(k##2) X(k##3) X(k##4) X(k##5) X(k##6) X(k##7) X(k##8) X(k##9)
#define FL_CODES(X) FL_TEN(X, ) FL_TEN(X, 1) FL_TEN(X, 2) FL_TEN(X, 3) FL_TEN(X, 4) FL_TEN(X, 5)  \
  FL_TEN(X, 6) FL_TEN(X, 7) FL_TEN(X, 8) FL_TEN(X, 9) FL_TEN(X, 10) FL_TEN(X, 11) FL_TEN(X, 12)   \
  FL_TEN(X, 13) FL_TEN(X, 14) FL_TEN(X, 15) FL_TEN(X, 16) FL_TEN(X, 17) FL_TEN(X, 18) FL_TEN(X, 19) \
  FL_TEN(X, 20)
#define FL_ADDRESS(k) &&run_##k,
#define FL_RUN(k)                                                                 \
  run_##k:                                                                        \
  if (!execute<k>(*next, held, first, second, machine, places, block, i)) return; \
  goto* addresses[(++next)->code];

[[gnu::noinline]] void interpret(Machine& machine, const Block<T>& block, size_t i) {
  static const void* const addresses[] = {FL_CODES(FL_ADDRESS)};
  static_assert(std::size(addresses) >= patterns.count);
  const Instruction* next = machine.instructions;
  const T* const* const places = machine.places;
  Slot held = 0.0;
  Slot first = 0.0;
  Slot second = 0.0;
  goto* addresses[next->code];
  FL_CODES(FL_RUN)
}
#undef FL_RUN
#undef FL_ADDRESS
#undef FL_CODES
#undef FL_TEN
// clang-format on

// Any input or derivative that is not finite makes its value NaN, whatever the formula does.
[[gnu::noinline]] void mark_values(const Machine& machine, const Block<T>& block, size_t i) {
  const auto mark = [&](const T* watched) {
    T* const values = block.results[value] + i;
    for (size_t j = 0; j < Slot::size; j += Vector::size) {
      fma(Vector::load(watched + j), Vector(0.0), Vector::load(values + j)).store(values + j);
    }
  };
  for (size_t k = 0; k <= machine.predicted; ++k) mark(machine.places[k]);
  for (size_t order = 0; order < machine.order; ++order) {
    for (size_t k = 0; k < machine.predicted; ++k) {
      mark(block.results[grad + order * most_predicted + k] + i);
    }
  }
}

// A formula as the fused loop sees it. One copy of the loop serves every order.
struct Interpreted : Traits {
  static constexpr int cost = 5;  // Too high to be worth a bare copy of the loop.

  Machine* machine;
};

template <>
constexpr int lock_step<Interpreted> = slot_vectors;

template <>
FL_INLINE void step<Interpreted, 0, Slot>(const Interpreted& loss, const Block<T>& block, size_t i,
                                          Vector& values, Vector& weights) {
  Machine& machine = *loss.machine;
  const size_t turn = machine.order == 0 ? block.turn : 0;
#pragma GCC unroll 4
  for (size_t k = 0; k <= most_predicted; ++k) {
    if (k > prediction && k > machine.predicted) break;
    prefetch<Slot>(block.inputs[k], turn == 0 ? i + further_ahead : i, turn);
    machine.places[k] = block.inputs[k] + i;
  }
  if (is_weighted(block)) {
    const Slot w = machine.weights = load_weights<Slot>(block, i);
    weights = weights + w.folded();
    for (size_t k = 0; k <= machine.predicted; ++k) {
      select(w > 0.0, Slot::load(machine.places[k]), 1.0).store(slot_at(machine.slots, k));
      machine.places[k] = slot_at(machine.slots, k);
    }
  }
  machine.alarm = 0.0;
  interpret(machine, block, i);
  values = values + (machine.sum + machine.alarm);
  if (block.results[value] != nullptr && !xsimd::all((machine.alarm == 0.0).lanes)) {
    mark_values(machine, block, i);
  }
}

template <int Order>
Sums run_formula(const void* erased, const Block<T>& block) {
  const Formula& formula = *static_cast<const Formula*>(erased);
  const Routine& routine = (has_spares ? formula.with_spares : formula.plain)[Order];
  Machine machine;
  machine.instructions = routine.instructions;
  machine.slots = static_cast<T*>(formula.room(routine.slot_count * (sizeof(Slot) + sizeof(T*))));
  machine.places = reinterpret_cast<const T**>(slot_at(machine.slots, routine.slot_count));
  machine.predicted = formula.predicted;
  machine.order = Order;
  for (size_t k = 0; k < routine.slot_count; ++k) machine.places[k] = slot_at(machine.slots, k);
  for (size_t k = 0; k < routine.constant_count; ++k) {
    Slot(routine.constants[k]).store(slot_at(machine.slots, 1 + formula.predicted + k));
  }
  const Interpreted loss{{}, &machine};
  return fused<Interpreted, 0>(&loss, block);
}

}  // namespace
}  // namespace fusedloss
