// The operations that a user's formula and its derivatives are made of, for every number type V.
#pragma once

#include <string_view>

#include "simd/functions.hpp"

namespace fusedloss {

// Each line is X(name, form, cost, result from a, b, c, d and e). A condition is 1 or 0.
//   add_product and subtract_product round the product, as NumPy does
//   product  multiplies derivatives: in the wide type, 0 times anything is 0
//   chain    the same, but on vectors too where b is 0, as a is often infinite there
//   by_sign  is the chain of a and the sign of b
//   at_most  and at_least are the minimum and the maximum, for a b that is not NaN
//   share    is d where a is below b, e where it is above c, and their mean at a tie
//   doubt    is a, unless vectors could not work out b, which a comparison would hide
// The form has a letter for each operand, which says where an instruction can find it. Each choice
// costs build time, so the accumulator supplies exactly one, unless all are in memory.
//   x  anywhere      h  held in the accumulator   s  stored anywhere else
//   k  a constant    m  in memory                 =  where the one before is
// clang-format off
#define FL_ARITHMETIC(X)                                                      \
  X(add, "xx", 1, a + b)                                                      \
  X(subtract, "xx", 1, a - b)                                                 \
  X(multiply, "xx", 1, a * b)                                                 \
  X(add_product, "hss", 2, a + b * c)                                         \
  X(subtract_product, "hss", 2, a - b * c)                                    \
  X(divide, "xx", 3, a / b)                                                   \
  X(product, "xx", 1, product_of(a, b))                                       \
  X(chain, "xx", 1, select(b == 0.0, V(0.0), product_of(a, b)))               \
  X(by_sign, "xx", 1, select(b == 0.0, V(0.0), times_sign(a, b)))             \
  X(doubt, "hs", 1, is_wide<V> ? a : nan_where(functions::is_nan(b), a))      \
  X(minimum, "xx", 1, functions::minimum(a, b))                               \
  X(maximum, "xx", 1, functions::maximum(a, b))                               \
  X(at_most, "hk", 1, bounded_above(a, b))                                    \
  X(at_least, "hk", 1, bounded_below(a, b))                                   \
  X(less, "xxkk", 1, select(a < b, c, d))                                     \
  X(less_equal, "xxkk", 1, select(a <= b, c, d))                              \
  X(share, "hs=kk", 1, select(a < b, d, select(a > c, e, d * 0.5 + e * 0.5))) \
  X(where, "xxx", 1, select(a != 0.0, b, c))                                  \
  X(absolute, "h", 1, abs(a))                                                 \
  X(sign, "h", 1, select(abs(a) > 0.0, times_sign(V(1.0), a), a))             \
  X(square, "h", 1, a * a)                                                    \
  X(sqrt, "h", 3, sqrt(a))

#define FL_FUNCTIONS(X)                                      \
  X(exp, "h", 5, functions::exp(a))                          \
  X(expm1, "h", 6, functions::expm1(a))                      \
  X(log, "m", 6, functions::log(a))                          \
  X(log1p, "m", 7, functions::log1p(a))                      \
  X(tanh, "m", 8, functions::tanh(a))                        \
  X(expit, "m", 8, functions::expit(a))                      \
  X(logaddexp, "mm", 14, functions::logaddexp(a, b))         \
  X(power, "mmm", 20, functions::power(a, b, c))             \
  X(erf, "m", 14, functions::erf(a))                         \
  X(ndtr, "m", 20, functions::ndtr(a))                       \
  X(log_ndtr, "m", 28, functions::log_ndtr(a))               \
  X(hazard, "m", 20, functions::hazard(a))                   \
  X(hazard_excess, "mm", 10, functions::hazard_excess(a, b)) \
  X(gammaln, "m", 28, functions::gammaln(a))                 \
  X(digamma, "m", 36, functions::digamma(a))                 \
  X(trigamma, "m", 36, functions::trigamma(a))

// A program's inputs. float32 rounds a `floor` down and a `ceiling` up, to compare with exactly.
// A `residue` is what rounding takes from its number, and so is 0 in any other type.
#define FL_SOURCES(X) X(argument, "", 0, a) X(constant, "", 0, a) \
  X(floor, "", 0, a) X(ceiling, "", 0, a) X(residue, "", 0, a)

// What the assembly adds, to move numbers about. kernels/instructions.hpp explains them.
#define FL_MOVES(X) X(load, "x", 0, a) X(store, "h", 0, a) X(keep_first, "h", 0, a) \
  X(keep_second, "h", 0, a) X(watch, "h", 0, a) X(put_value, "h", 0, a)            \
  X(put_derivative, "h", 0, a) X(finish, "", 0, a)

#define FL_OPERATIONS(X) FL_MOVES(X) FL_ARITHMETIC(X) FL_FUNCTIONS(X) FL_SOURCES(X)

enum class Operation : unsigned char {
#define FL_NAME(name, ...) name,
  FL_OPERATIONS(FL_NAME)
#undef FL_NAME
};
// clang-format on

constexpr size_t most_operands = 5;

FL_INLINE constexpr bool is_move(Operation operation) { return operation <= Operation::finish; }

FL_INLINE constexpr bool is_constant(Operation operation) {
  return operation > Operation::argument;
}

FL_INLINE constexpr bool is_function(Operation operation) {
  return operation >= Operation::exp && operation < Operation::argument;
}

#define FL_FORM(name, form, ...) form,
constexpr std::string_view forms[] = {FL_OPERATIONS(FL_FORM)};
#undef FL_FORM

FL_INLINE constexpr std::string_view form_of(Operation operation) {
  return forms[static_cast<size_t>(operation)];
}

FL_INLINE constexpr size_t arity(Operation operation) { return form_of(operation).size(); }

template <class V>
FL_INLINE V product_of(const V& a, const V& b) {
  if constexpr (is_wide<V>) {
    if ((a == 0.0) | (b == 0.0)) return 0.0;
  }
  return a * b;
}

// The interpreter has these for vectors.
FL_INLINE Wide bounded_above(const Wide& a, const Wide& b) { return select(b < a, b, a); }
FL_INLINE Wide bounded_below(const Wide& a, const Wide& b) { return select(a < b, b, a); }

template <Operation Which, class V>
FL_INLINE V operate(const V& a, [[maybe_unused]] const V& b, [[maybe_unused]] const V& c,
                    [[maybe_unused]] const V& d, [[maybe_unused]] const V& e) {
#define FL_RESULT(name, form, cost, ...) \
  if constexpr (Which == Operation::name) return __VA_ARGS__;
  FL_OPERATIONS(FL_RESULT)
#undef FL_RESULT
}

}  // namespace fusedloss
