// The error of the seasonal naive forecast in each series' history, up to given times.
#pragma once

#include <cstdint>

#include "platform/compiler.hpp"

namespace fusedloss {

// Rows in any order, whose series are numbered from 0. NaN is a missing value. No other thread may
// change the series or the times.
struct History {
  const int32_t* series;
  const int32_t* times;
  const double* values;
  size_t rows, series_count;
};

// The cutoffs of a series lie together, and their times never fall.
struct Cutoffs {
  const int32_t* series;
  const int32_t* times;
  size_t count;
};

// Each is NaN without a pair of rows, and after an infinite value or a missing one that is not
// omitted. So an infinity is an overflow. Only an error that is exactly 0 is rounded to 0.
struct NaiveErrors {
  double mae, mse, rmse;
};

// What is wrong with a series, and the first time at which it is.
struct Flaw {
  enum class Kind : int32_t { none, time_twice, missing_value };
  Kind kind;
  int32_t time;
};

// Fills `errors` for each cutoff and `flaws` for each series. A value that is missing after a
// series' last cutoff is no flaw. With `omit`, a pair with a missing value is left out.
// Throws std::invalid_argument for a series out of range, or cutoffs out of order.
void naive_errors(const History& history, const Cutoffs& cutoffs, size_t season, bool omit,
                  NaiveErrors* errors, Flaw* flaws);

}  // namespace fusedloss
