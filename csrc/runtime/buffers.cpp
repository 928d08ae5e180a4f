#include "runtime/buffers.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <new>

namespace fusedloss {
namespace {

constexpr size_t huge_page = size_t{2} << 20U;
// Enough for the four arrays of a two-parameter Hessian.
constexpr size_t most_idle = 4;
constexpr size_t most_idle_bytes = size_t{2} << 30U;
// From this size the system may take an idle buffer's pages back whenever it needs them. Below it,
// telling the system so would cost more than the call that filled the buffer.
constexpr size_t smallest_reclaimable = size_t{32} << 20U;

std::array<Buffer, most_idle> idle;  // Oldest first.
size_t idle_count = 0;
size_t idle_bytes = 0;

Buffer take(size_t position) {
  const Buffer buffer = idle[position];
  std::shift_left(idle.begin() + static_cast<ptrdiff_t>(position), idle.end(), 1);
  --idle_count;
  idle_bytes -= buffer.capacity;
  return buffer;
}

void unmap(Buffer buffer) { munmap(buffer.data, buffer.capacity); }

void* map(size_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return data == MAP_FAILED ? nullptr : data;
}

}  // namespace

Buffer acquire_buffer(size_t bytes) {
  const size_t grain = bytes >= 2 * huge_page ? huge_page : smallest_pooled_buffer;
  const size_t capacity = (bytes + grain - 1) / grain * grain;
  for (size_t i = idle_count; i-- > 0;) {
    if (idle[i].capacity >= capacity && idle[i].capacity <= capacity + capacity / 4) return take(i);
  }
  void* data = map(capacity);
  if (data == nullptr && drop_idle_buffers() != 0) data = map(capacity);
  if (data == nullptr) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  if (grain == huge_page) madvise(data, capacity, MADV_HUGEPAGE);
#endif
  return {data, capacity};
}

void release_buffer(Buffer buffer) noexcept {
  const bool keep =
      buffer.capacity < smallest_reclaimable ||
      (buffer.capacity <= most_idle_bytes && madvise(buffer.data, buffer.capacity, MADV_FREE) == 0);
  if (!keep) {
    unmap(buffer);
    return;
  }
  while (idle_count == most_idle || idle_bytes + buffer.capacity > most_idle_bytes) unmap(take(0));
  idle[idle_count++] = buffer;
  idle_bytes += buffer.capacity;
}

size_t drop_idle_buffers() noexcept {
  const size_t bytes = idle_bytes;
  while (idle_count > 0) unmap(take(0));
  return bytes;
}

}  // namespace fusedloss
