// Runs numbered tasks, on several threads when that pays.
#pragma once

#include <atomic>
#include <cstddef>
#include <optional>
#include <span>

namespace fusedloss {

// A thread's view of the tasks. It takes its own share first, so that a repeated call finds its
// data in the same core's cache, and then helps with the others' shares.
class Tasks {
 public:
  struct alignas(128) Share {
    std::atomic<size_t> next;
    size_t end;
  };

  Tasks(std::span<Share> shares, size_t own) : shares_(shares), own_(own) {}

  std::optional<size_t> next();
  [[nodiscard]] size_t taken() const { return taken_; }

 private:
  std::span<Share> shares_;
  size_t own_;
  size_t visited_ = 0;
  size_t taken_ = 0;
};

// A reference to a callable, which travels to the other threads by value.
class Work {
 public:
  template <class Callable>
  Work(const Callable& callable)
      : callable_(&callable), call_([](const void* erased, Tasks& tasks) {
          (*static_cast<const Callable*>(erased))(tasks);
        }) {}

  void operator()(Tasks& tasks) const { call_(callable_, tasks); }

 private:
  const void* callable_;
  void (*call_)(const void*, Tasks&);
};

// Calls `work` once on each thread that joins in. `nanoseconds` estimates one thread's time for
// all the tasks. The first exception is rethrown on the calling thread.
void run_tasks(size_t count, double nanoseconds, Work work);

// The most threads that a call from this thread may use.
int thread_limit();
// 0 restores the default.
void set_thread_limit(int threads);
// A further limit, on calls from this thread alone; 0 for none. Returns the previous one.
int set_local_thread_limit(int threads);
// Facts for the default, found at import.
void describe_process(int cpu_quota, bool forked);
bool has_openmp();

}  // namespace fusedloss
