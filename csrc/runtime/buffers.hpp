// Memory for large results. A fresh mapping costs a page fault for every page, which takes as long
// as the kernel itself, so a few released buffers are kept for the next call.
// The caller serialises access; holding the GIL does that across threads and forks alike.
#pragma once

#include <cstddef>

namespace fusedloss {

// The C library recycles anything smaller well enough.
constexpr size_t smallest_pooled_buffer = size_t{64} << 10U;

struct Buffer {
  void* data;
  size_t capacity;
};

// Aligned to a page. Throws std::bad_alloc.
Buffer acquire_buffer(size_t bytes);
void release_buffer(Buffer buffer) noexcept;
// Unmaps the idle buffers, and returns their size.
size_t drop_idle_buffers() noexcept;

}  // namespace fusedloss
