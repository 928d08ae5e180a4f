// A background thread that calls a function at intervals, for as long as it is wanted.
#pragma once

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>

namespace fusedloss {

// Not a std::thread, whose default stack and first free() would reserve 72 MiB of address space
// with glibc. `start` and `stop` must not run at the same time.
class Ticker {
 public:
  // The thread ends when `tick` returns false.
  Ticker(std::chrono::milliseconds interval, bool (*tick)()) : interval_(interval), tick_(tick) {}

  // False if there is no room for a thread.
  bool start() {
    stop();
    stopping_ = false;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, size_t{1} << 20U);
    if (pthread_t made; pthread_create(&made, &attributes, run, this) == 0) thread_ = made;
    pthread_attr_destroy(&attributes);
    return thread_.has_value();
  }

  // Returns when the thread has ended.
  void stop() {
    if (!thread_) return;
    const pthread_t thread = *thread_;
    thread_.reset();
    {
      const std::scoped_lock lock(guard_);
      stopping_ = true;
    }
    alarm_.notify_one();
    pthread_join(thread, nullptr);
  }

 private:
  static void* run(void* ticker) {
    auto& self = *static_cast<Ticker*>(ticker);
    std::unique_lock lock(self.guard_);
    while (!self.alarm_.wait_for(lock, self.interval_, [&] { return self.stopping_; })) {
      if (!self.tick_()) break;
    }
    return nullptr;
  }

  std::chrono::milliseconds interval_;
  bool (*tick_)();
  std::optional<pthread_t> thread_;
  std::mutex guard_;
  std::condition_variable alarm_;
  bool stopping_ = false;
};

}  // namespace fusedloss
