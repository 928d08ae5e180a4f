// The operations that a user's formula and its derivatives are made of, for every number type V.
#pragma once

#include "simd/functions.hpp"

namespace fusedloss {

// Each line is X(name, arity, cost, result from a, b and c). A condition is 1 or 0.
//   product  multiplies derivatives: in the wide type, 0 times anything is 0
//   chain    the same, but on vectors too where b is 0, as a is often infinite there
//   share    is 1 where a is below b, 0 where it is above c, and a half at a tie
//   doubt    is a, unless vectors could not work out b, which a comparison would hide
// clang-format off
#define FL_ARITHMETIC(X)                                                \
  X(add, 2, 1, a + b)                                                   \
  X(subtract, 2, 1, a - b)                                              \
  X(multiply, 2, 1, a * b)                                              \
  X(divide, 2, 3, a / b)                                                \
  X(product, 2, 1, product_of(a, b))                                    \
  X(chain, 2, 1, select(b == 0.0, V(0.0), product_of(a, b)))            \
  X(doubt, 2, 1, is_wide<V> ? a : nan_where(functions::is_nan(b), a))   \
  X(minimum, 2, 1, functions::minimum(a, b))                            \
  X(maximum, 2, 1, functions::maximum(a, b))                            \
  X(less, 2, 1, select(a < b, V(1.0), V(0.0)))                          \
  X(less_equal, 2, 1, select(a <= b, V(1.0), V(0.0)))                   \
  X(share, 3, 1, select(a < b, V(1.0), select(a > c, V(0.0), V(0.5))))  \
  X(where, 3, 1, select(a != 0.0, b, c))                                \
  X(load, 1, 1, a)                                                      \
  X(absolute, 1, 1, abs(a))                                             \
  X(sign, 1, 1, select(abs(a) > 0.0, times_sign(V(1.0), a), a))         \
  X(square, 1, 1, a * a)                                                \
  X(sqrt, 1, 3, sqrt(a))

#define FL_FUNCTIONS(X)                                                 \
  X(exp, 1, 5, functions::exp(a))                                       \
  X(expm1, 1, 6, functions::expm1(a))                                   \
  X(log, 1, 6, functions::log(a))                                       \
  X(log1p, 1, 7, functions::log1p(a))                                   \
  X(tanh, 1, 8, functions::tanh(a))                                     \
  X(expit, 1, 8, functions::expit(a))                                   \
  X(logaddexp, 2, 14, functions::logaddexp(a, b))                       \
  X(power, 3, 20, functions::power(a, b, c))                            \
  X(erf, 1, 14, functions::erf(a))                                      \
  X(ndtr, 1, 20, functions::ndtr(a))                                    \
  X(log_ndtr, 1, 28, functions::log_ndtr(a))                            \
  X(hazard, 1, 20, functions::hazard(a))                                \
  X(hazard_excess, 2, 10, functions::hazard_excess(a, b))               \
  X(gammaln, 1, 28, functions::gammaln(a))                              \
  X(digamma, 1, 36, functions::digamma(a))                              \
  X(trigamma, 1, 36, functions::trigamma(a))

// A program's inputs. float32 rounds a `floor` down and a `ceiling` up, to compare with exactly.
// A `residue` is what rounding takes from its number, and so is 0 in any other type.
#define FL_SOURCES(X) X(argument, 0, 0, a) X(constant, 0, 0, a) \
  X(floor, 0, 0, a) X(ceiling, 0, 0, a) X(residue, 0, 0, a)

#define FL_OPERATIONS(X) FL_ARITHMETIC(X) FL_FUNCTIONS(X) FL_SOURCES(X)

enum class Operation : unsigned char {
#define FL_NAME(name, ...) name,
  FL_OPERATIONS(FL_NAME)
#undef FL_NAME
};
// clang-format on

constexpr size_t most_operands = 3;

FL_INLINE constexpr bool is_constant(Operation operation) {
  return operation > Operation::argument;
}

FL_INLINE constexpr bool is_function(Operation operation) {
  return operation >= Operation::exp && operation < Operation::argument;
}

FL_INLINE constexpr size_t arity(Operation operation) {
#define FL_ARITY(name, count, ...) count,
  constexpr size_t arities[] = {FL_OPERATIONS(FL_ARITY)};
#undef FL_ARITY
  return arities[static_cast<size_t>(operation)];
}

// Where an instruction finds an operand. Loads bound the speed, and a constant needs only one.
enum class Source : unsigned char { slot, held, constant };

// `sources` has a digit in base 3 for each operand.
constexpr unsigned source_patterns = 27;

FL_INLINE constexpr unsigned source_digit(size_t operand) {
  return operand == 0 ? 1 : operand == 1 ? 3 : 9;
}

FL_INLINE constexpr Source source_of(unsigned sources, size_t operand) {
  return static_cast<Source>(sources / source_digit(operand) % 3);
}

// Each pattern costs build time. So the accumulator supplies exactly one operand, after a `load` if
// need be, and of three operands only the likely ones.
FL_INLINE constexpr bool can_hold(Operation operation, size_t operand) {
  if (operation == Operation::where) return operand != 1;
  return operand == 0 || (operation != Operation::share && operation != Operation::doubt);
}

FL_INLINE constexpr unsigned code_of(Operation operation, unsigned sources) {
  return static_cast<unsigned>(operation) * source_patterns + sources;
}

template <class V>
FL_INLINE V product_of(const V& a, const V& b) {
  if constexpr (is_wide<V>) {
    if ((a == 0.0) | (b == 0.0)) return 0.0;
  }
  return a * b;
}

template <Operation Which, class V>
FL_INLINE V operate(const V& a, [[maybe_unused]] const V& b, [[maybe_unused]] const V& c) {
#define FL_RESULT(name, count, cost, ...) \
  if constexpr (Which == Operation::name) return __VA_ARGS__;
  FL_OPERATIONS(FL_RESULT)
#undef FL_RESULT
}

}  // namespace fusedloss
