// One pool for the process. A caller hires its idle workers for the length of a call.
#ifndef _OPENMP

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>

#include "platform/system.hpp"
#include "platform/team.hpp"

#ifdef _WIN32
#define FL_EXPORT __declspec(dllexport)
#else
#define FL_EXPORT [[gnu::visibility("default")]]
#endif

namespace fusedloss::team {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t stack_bytes = size_t{4} << 20U;
// Waking a thread takes tens of microseconds, so between the calls of a burst it stays awake.
constexpr std::chrono::microseconds wakefulness{2000};

// The first number of OpenMP's list, if it is valid.
int setting(const char* name) noexcept {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): it is read on loading.
  if (text == nullptr) return INT32_MAX;
  char* end = nullptr;
  const auto number = std::strtoll(text, &end, 10);
  while (*end == ' ') ++end;
  const bool valid = number > 0 && (*end == '\0' || *end == ',');
  return valid ? static_cast<int>(std::min<long long>(number, INT32_MAX)) : INT32_MAX;
}

void rest_a_moment() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

// A thread, and the turns that it takes with whoever has hired it.
class Worker {
 public:
  bool hire() {
    return !hired_.load(std::memory_order_relaxed) &&
           !hired_.exchange(true, std::memory_order_acquire);
  }
  void release() { hired_.store(false, std::memory_order_release); }

  // The rest is for whoever has hired it. False if there is no room for a thread.
  bool ready() {
    const auto routine = [](void* self) { static_cast<Worker*>(self)->serve(); };
    return thread_.joinable() || thread_.start(routine, this, stack_bytes);
  }

  void begin(Part part, void* shared, size_t member, size_t members, bool crowded) {
    order_ = {part, shared, member, members, crowded};
    set_busy(true);
  }

  void finish() { await_busy(false, order_.crowded); }

  void stop() {
    if (!thread_.joinable()) return;
    begin(nullptr, nullptr, 0, 0, true);
    thread_.join();
    busy_ = false;
  }

 private:
  void serve() {
    for (bool crowded = false;;) {
      await_busy(true, crowded);
      if (order_.part == nullptr) return;
      order_.part(order_.shared, order_.member, order_.members);
      crowded = order_.crowded;
      set_busy(false);
    }
  }

  // Either the sleeper sees the change, or this sees the sleeper.
  void set_busy(bool busy) {
    busy_ = busy;
    if (sleepers_ == 0) return;
    const std::scoped_lock lock(guard_);
    alarm_.notify_all();
  }

  // On crowded cores, spinning would keep the awaited thread from running.
  void await_busy(bool busy, bool crowded) {
    const auto arrived = [&] { return busy_ == busy; };
    if (arrived()) return;
    for (const auto end = Clock::now() + wakefulness; !crowded && Clock::now() < end;) {
      for (int i = 0; i < 256; ++i, rest_a_moment()) {
        if (arrived()) return;
      }
    }
    std::unique_lock lock(guard_);
    ++sleepers_;
    alarm_.wait(lock, arrived);
    --sleepers_;
  }

  // One cache line carries the order there and the answer back.
  alignas(128) std::atomic<bool> busy_ = false;
  std::atomic<int> sleepers_ = 0;
  struct {
    Part part;
    void* shared;
    size_t member, members;
    bool crowded;
  } order_{};
  alignas(128) std::atomic<bool> hired_ = false;
  Thread thread_;
  std::mutex guard_;
  std::condition_variable alarm_;
};

// Never destroyed, since the workers outlive everything else.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
auto& workers = *new std::array<Worker, most_threads - 1>;

const int limit = setting("OMP_THREAD_LIMIT");
const int usual_size = setting("OMP_NUM_THREADS");
// As in OpenMP, it holds for the thread that set it.
thread_local int own_size = 0;

}  // namespace

int preferred_size() { return own_size > 0 ? own_size : usual_size; }

int size_limit() { return limit; }

int cores() { return allowed_cores(); }

void run(int threads, bool crowded, Part part, void* shared) {
  std::array<Worker*, most_threads> hired;
  size_t members = 1;
  for (Worker& worker : workers) {
    if (members == static_cast<size_t>(threads)) break;
    if (!worker.hire()) continue;
    if (!worker.ready()) {
      worker.release();
      break;
    }
    hired[members++] = &worker;
  }
  for (size_t i = 1; i < members; ++i) hired[i]->begin(part, shared, i, members, crowded);
  part(shared, 0, members);
  for (size_t i = 1; i < members; ++i) {
    hired[i]->finish();
    hired[i]->release();
  }
}

// A forked child never hires, so it does no harm that a busy worker stays.
void dismiss() {
  for (Worker& worker : workers) {
    if (!worker.hire()) continue;
    worker.stop();
    worker.release();
  }
}

// threadpoolctl knows the library by these.
extern "C" {
FL_EXPORT int fusedloss_get_num_threads() {
  return own_size > 0 || usual_size < INT32_MAX ? preferred_size() : cores();
}
FL_EXPORT void fusedloss_set_num_threads(int threads) { own_size = threads; }
}

}  // namespace fusedloss::team

#endif
