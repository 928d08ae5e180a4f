// Memory for large results. A fresh mapping costs a page fault for every page, which takes as long
// as the kernel itself, so a few released buffers are kept for the next call.
#pragma once

#include <cstddef>

namespace fusedloss {

// The C library recycles anything smaller well enough.
constexpr size_t smallest_pooled_buffer = size_t{64} << 10U;

struct Buffer {
  void* data = nullptr;
  size_t capacity = 0;
  bool in_a_loop = false;
};

// Aligned to a page. Throws std::bad_alloc.
Buffer acquire_buffer(size_t bytes);
void release_buffer(Buffer buffer);
// Unmaps the idle buffers, and returns their size.
size_t drop_idle_buffers();

}  // namespace fusedloss
