// The machine that runs a formula.
//
// It has an accumulator in the processor's registers, two spares there if they fit, and slots in
// the first-level cache. Each holds several vectors. An operation leaves its result in the
// accumulator, but a long function goes from slot to slot. Every function overwrites the spares.
//
//   load                     fills the accumulator
//   store                    copies it to the slot `to`
//   keep_first, keep_second  copy it to a spare
//   watch                    notes whether it is finite
//   put_value                weighs and sums it, and may write it out
//   put_derivative           scales and watches it, and writes it to the result `to`
#pragma once

#include <cstdint>

#include "losses/operations.hpp"

namespace fusedloss {

struct Instruction {
  uint32_t code = 0;  // An index into `patterns`.
  uint32_t from[most_operands] = {}, to = 0;
};

// Where an instruction finds an operand. A constant has a slot, but one vector of it is enough.
enum class Source : unsigned char { slot, held, constant, first_spare, second_spare };
constexpr unsigned source_count = 5;

// The interpreter has a piece of code for each of these.
struct Pattern {
  Operation operation = Operation::finish;
  Source sources[most_operands] = {};

  bool operator==(const Pattern&) const = default;
};

FL_INLINE constexpr bool is_in_memory(Operation operation) {
  return form_of(operation).starts_with('m');
}

FL_INLINE constexpr bool allows(char letter, Source source) {
  switch (letter) {
    case 'x':
      return true;
    case 'h':
      return source == Source::held;
    case 'k':
      return source == Source::constant;
    case 'm':
      return source == Source::slot;
    default:
      return source != Source::held;
  }
}

// Every pattern that the operations' forms allow, in their order.
struct Patterns {
  Pattern all[210];
  size_t count = 0;

  consteval Patterns() {
    for (unsigned k = 0; k < static_cast<unsigned>(Operation::argument); ++k) {
      const auto operation = static_cast<Operation>(k);
      if (operation == Operation::product) continue;  // On vectors it is `multiply`.
      const bool holds = arity(operation) > 0 && operation != Operation::load;
      complete({operation}, 0, holds && !is_in_memory(operation) ? 1 : 0);
    }
  }

 private:
  // NOLINTNEXTLINE(misc-no-recursion): once for each operand.
  consteval void complete(Pattern pattern, size_t operand, int held_to_come) {
    const std::string_view form = form_of(pattern.operation);
    if (operand == form.size()) {
      if (held_to_come == 0) all[count++] = pattern;
      return;
    }
    for (unsigned k = 0; k < source_count; ++k) {
      const Source source = pattern.sources[operand] = static_cast<Source>(k);
      if (form[operand] == '=' ? source == pattern.sources[operand - 1]
                               : allows(form[operand], source)) {
        complete(pattern, operand + 1, held_to_come - (source == Source::held ? 1 : 0));
      }
    }
  }
};

constexpr Patterns patterns;

}  // namespace fusedloss
