// Memory for results. A fresh mapping costs a page fault for every page, which takes as long as the
// kernel itself, and malloc takes a fifth of a small call. So a few released buffers are kept,
// the large ones for a second at most.
#pragma once

#include <cstddef>

namespace fusedloss {

// NumPy recycles anything smaller itself.
constexpr size_t smallest_pooled_buffer = 1024;

struct Buffer {
  void* data = nullptr;
  size_t capacity = 0;
  bool in_a_loop = false;
};

// Cuts the page faults of large memory that is about to be filled.
void prefer_huge_pages(void* data, size_t bytes);

// Until this is called, the callers of the next two must hold the GIL. That spares them a lock.
void expect_no_gil();
// Aligned to a cache line. Throws std::bad_alloc.
Buffer acquire_buffer(size_t bytes);
void release_buffer(Buffer buffer);
// Unmaps the idle large buffers, and returns their size.
size_t drop_idle_buffers();
// The same, after an allocation has failed. Returns whether to try it again. `new` does this
// itself.
bool make_room();

}  // namespace fusedloss
