#include "runtime/buffers.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <new>
#include <span>
#include <thread>
#include <utility>

#include "kernels/table.hpp"

namespace fusedloss {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t smallest_mapped = size_t{64} << 10U;
constexpr size_t huge_page = size_t{2} << 20U;
// Enough for the four arrays of a two-parameter Hessian.
constexpr size_t most_idle = 4;
constexpr size_t most_idle_bytes = size_t{2} << 30U;
// An idle buffer of this size is offered to the system, which takes its pages if it needs them.
constexpr size_t smallest_offered = size_t{32} << 20U;
// An offer costs a fifth of the call that filled the buffer. So one that came back into use within
// this time is probably in a loop, and is offered only once it has been idle as long.
constexpr auto grace = std::chrono::milliseconds(50);

void* map(size_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return data == MAP_FAILED ? nullptr : data;
}

void unmap(Buffer buffer) { munmap(buffer.data, buffer.capacity); }

class Pool {
 public:
  Buffer acquire(size_t capacity) {
    const std::scoped_lock lock(guard_);
    for (size_t i = count_; i-- > 0;) {
      const size_t held = idle_[i].buffer.capacity;
      if (held < capacity || held > capacity + capacity / 4) continue;
      const bool in_a_loop = held >= smallest_offered && Clock::now() - idle_[i].since < grace;
      return {take(i).data, held, in_a_loop};
    }
    return {};
  }

  void release(Buffer buffer) {
    const std::scoped_lock lock(guard_);
    if (buffer.capacity > most_idle_bytes) return unmap(buffer);
    while (count_ == most_idle || bytes_ + buffer.capacity > most_idle_bytes) unmap(take(0));
    const bool large = buffer.capacity >= smallest_offered;
    idle_[count_++] = {buffer, large ? Clock::now() : Clock::time_point(), large};
    bytes_ += buffer.capacity;
    if (large && !(buffer.in_a_loop && keep_watch())) offer(count_ - 1);
  }

  size_t drop() {
    const std::scoped_lock lock(guard_);
    const size_t bytes = bytes_;
    while (count_ > 0) unmap(take(0));
    return bytes;
  }

  // A forked child has no watcher, and would have to copy any page that it reused.
  void before_fork() { guard_.lock(); }
  void after_fork(bool in_child) {
    if (in_child) watching_ = false;
    guard_.unlock();
    if (in_child) drop();
  }

 private:
  struct Idle {
    Buffer buffer;
    Clock::time_point since;
    bool to_offer;
  };

  Buffer take(size_t position) {
    const Buffer buffer = idle_[position].buffer;
    std::shift_left(idle_.begin() + static_cast<ptrdiff_t>(position), idle_.end(), 1);
    --count_;
    bytes_ -= buffer.capacity;
    return buffer;
  }

  void offer(size_t position) {
    const Buffer buffer = idle_[position].buffer;
    idle_[position].to_offer = false;
    if (madvise(buffer.data, buffer.capacity, MADV_FREE) != 0) unmap(take(position));
  }

  // Starts a thread that lives until nothing is left to offer. False if there is no room for one.
  bool keep_watch() {
    try {
      if (!watching_) std::thread([this] { watch(); }).detach();
      watching_ = true;
    } catch (const std::exception&) {
      watching_ = false;
    }
    return watching_;
  }

  void watch() {
    for (bool more = true; more;) {
      std::this_thread::sleep_for(grace);
      const std::scoped_lock lock(guard_);
      for (size_t i = count_; i-- > 0;) {
        if (idle_[i].to_offer && Clock::now() - idle_[i].since >= grace) offer(i);
      }
      more = watching_ = std::ranges::any_of(std::span(idle_).first(count_), &Idle::to_offer);
    }
  }

  std::mutex guard_;
  std::array<Idle, most_idle> idle_{};  // Oldest first.
  size_t count_ = 0, bytes_ = 0;
  bool watching_ = false;
};

// Never destroyed, since the watcher may outlive everything else.
Pool& pool() {
  static Pool* const only = [] {
    auto* made = new Pool;
    pthread_atfork([] { pool().before_fork(); }, [] { pool().after_fork(false); },
                   [] { pool().after_fork(true); });
    return made;
  }();
  return *only;
}

// The small buffers, which come from the heap.
class Spares {
 public:
  Buffer acquire(size_t capacity) {
    for (Buffer& spare : idle_) {
      if (spare.capacity == capacity) return std::exchange(spare, {});
    }
    void* data = std::aligned_alloc(cache_line, capacity);
    if (data == nullptr) throw std::bad_alloc();
    return {data, capacity};
  }

  void release(Buffer buffer) {
    auto* place = std::ranges::find(idle_, nullptr, &Buffer::data);
    if (place == idle_.end()) {
      place = &idle_[evictions_++ % most_idle];
      std::free(place->data);
    }
    *place = buffer;
  }

 private:
  std::array<Buffer, most_idle> idle_;
  size_t evictions_ = 0;
};

Spares spares;

size_t round_up(size_t bytes, size_t grain) { return (bytes + grain - 1) / grain * grain; }

}  // namespace

Buffer acquire_buffer(size_t bytes) {
  if (const size_t lines = round_up(bytes, cache_line); lines < smallest_mapped)
    return spares.acquire(lines);
  const size_t grain = bytes >= 2 * huge_page ? huge_page : smallest_mapped;
  const size_t capacity = round_up(bytes, grain);
  if (const Buffer idle = pool().acquire(capacity); idle.data != nullptr) return idle;
  void* data = map(capacity);
  if (data == nullptr && drop_idle_buffers() != 0) data = map(capacity);
  if (data == nullptr) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  if (grain == huge_page) madvise(data, capacity, MADV_HUGEPAGE);
#endif
  return {data, capacity};
}

void release_buffer(Buffer buffer) {
  buffer.capacity < smallest_mapped ? spares.release(buffer) : pool().release(buffer);
}

size_t drop_idle_buffers() { return pool().drop(); }

}  // namespace fusedloss
