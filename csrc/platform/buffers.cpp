#include "platform/buffers.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <mutex>
#include <new>
#include <utility>

#include "platform/compiler.hpp"
#include "platform/system.hpp"
#include "platform/ticker.hpp"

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
// An offered buffer still counts against a limit on address space, so none stays idle for long.
constexpr auto longest_idle = std::chrono::seconds(1);

void unmap(Buffer buffer) { unmap_pages(buffer.data, buffer.capacity); }

class Pool;
Pool& pool();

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
    watching_ = watching_ || watcher_.start();
    if (!watching_) return unmap(take(count_ - 1));
    if (large && !buffer.in_a_loop) offer(count_ - 1);
  }

  size_t drop() {
    const std::scoped_lock lock(guard_);
    return unmap_all();
  }

  // Changes whenever buffers go back to the system.
  [[nodiscard]] size_t drops() const { return drops_; }

  // After a fork, either process would have to copy any page that it reused. And Python warns of
  // a fork while another thread is running.
  void before_fork() {
    guard_.lock();
    unmap_all();
  }
  void after_fork() { guard_.unlock(); }

 private:
  struct Idle {
    Buffer buffer;
    Clock::time_point since;
    bool to_offer;
    int ticks = 0;  // Its age by the watcher's count, which spares a short call the clock.
  };

  size_t unmap_all() {
    const size_t bytes = bytes_;
    while (count_ > 0) unmap(take(0));
    if (bytes > 0) ++drops_;
    watcher_.stop();
    watching_ = false;
    return bytes;
  }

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
    if (!offer_pages(buffer.data, buffer.capacity)) unmap(take(position));
  }

  // One round of the watcher. False once nothing is left to watch.
  bool tend() {
    // Whoever holds the lock may be waiting for the watcher to end.
    const std::unique_lock lock(guard_, std::try_to_lock);
    if (!lock) return true;
    for (size_t i = count_; i-- > 0;) {
      if (++idle_[i].ticks * grace >= longest_idle) {
        unmap(take(i));
        ++drops_;
      } else if (idle_[i].to_offer && Clock::now() - idle_[i].since >= grace) {
        offer(i);
      }
    }
    return watching_ = count_ > 0;
  }

  std::mutex guard_;
  std::array<Idle, most_idle> idle_{};  // Oldest first.
  size_t count_ = 0, bytes_ = 0;
  std::atomic<size_t> drops_ = 0;
  Ticker watcher_{grace, [] { return pool().tend(); }};
  bool watching_ = false;
};

std::new_handler earlier_handler = nullptr;

// `new` calls this when it fails, and tries again if it returns.
void on_failed_new() {
  if (make_room()) return;
  if (earlier_handler == nullptr) throw std::bad_alloc();
  earlier_handler();
}

// Never destroyed, since the watcher may outlive everything else.
Pool& pool() {
  static Pool* const only = [] {
    auto* made = new Pool;
    const auto after_fork = [] { pool().after_fork(); };
    around_forks([] { pool().before_fork(); }, after_fork, after_fork);
    earlier_handler = std::set_new_handler(on_failed_new);
    return made;
  }();
  return *only;
}

// The small buffers, which come from the heap. A thread that finds them in use goes there itself.
class Spares {
 public:
  Buffer acquire(size_t capacity) {
    if (enter()) {
      auto* const spare = std::ranges::find(idle_, capacity, &Buffer::capacity);
      const Buffer found = spare != idle_.end() ? std::exchange(*spare, {}) : Buffer{};
      leave();
      if (found.data != nullptr) return found;
    }
    return {::operator new(capacity, alignment), capacity};
  }

  void release(Buffer buffer) {
    if (enter()) {
      auto* place = std::ranges::find(idle_, nullptr, &Buffer::data);
      if (place == idle_.end()) place = &idle_[evictions_++ % most_idle];
      std::swap(*place, buffer);
      leave();
    }
    if (buffer.data != nullptr) ::operator delete(buffer.data, alignment);
  }

  bool needs_lock = false;

 private:
  static constexpr std::align_val_t alignment{cache_line};

  bool enter() { return !needs_lock || !in_use_.exchange(true, std::memory_order_acquire); }
  void leave() { in_use_.store(false, std::memory_order_release); }

  std::atomic<bool> in_use_ = false;
  std::array<Buffer, most_idle> idle_;
  size_t evictions_ = 0;
};

Spares spares;

size_t round_up(size_t bytes, size_t grain) { return (bytes + grain - 1) / grain * grain; }

}  // namespace

void prefer_huge_pages(void* data, size_t bytes) {
  if (bytes >= 2 * huge_page) ask_for_huge_pages(data, bytes);
}

void expect_no_gil() { spares.needs_lock = true; }

Buffer acquire_buffer(size_t bytes) {
  if (const size_t lines = round_up(bytes, cache_line); lines < smallest_mapped)
    return spares.acquire(lines);
  const size_t grain = bytes >= 2 * huge_page ? huge_page : smallest_mapped;
  const size_t capacity = round_up(bytes, grain);
  if (const Buffer idle = pool().acquire(capacity); idle.data != nullptr) return idle;
  void* data = map_pages(capacity);
  if (data == nullptr && make_room()) data = map_pages(capacity);
  if (data == nullptr) throw std::bad_alloc();
  prefer_huge_pages(data, capacity);
  return {data, capacity};
}

void release_buffer(Buffer buffer) {
  buffer.capacity < smallest_mapped ? spares.release(buffer) : pool().release(buffer);
}

size_t drop_idle_buffers() { return pool().drop(); }

bool make_room() {
  pool().drop();
  // Another thread may have emptied the pool since this one's allocation failed.
  thread_local size_t seen = 0;
  const size_t drops = pool().drops();
  return std::exchange(seen, drops) != drops;
}

}  // namespace fusedloss
