// Numbers the distinct labels of a column, by hashing their bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace fusedloss {

using Code = int32_t;

struct Column {
  const char* data;
  size_t size, width;
  ptrdiff_t stride;

  [[nodiscard]] const char* at(size_t row) const {
    return data + static_cast<ptrdiff_t>(row) * stride;
  }
};

// Writes each row's code, and returns a row for each code. Threads race for the codes, which is
// harmless: a group's sums don't depend on its code.
std::vector<size_t> factorise(const Column& labels, Code* codes);

// The next code, for a label first met at `row`.
Code new_code(std::vector<size_t>& rows, size_t row);

}  // namespace fusedloss
