// A background thread that calls a function at intervals, for as long as it is wanted.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "platform/system.hpp"

namespace fusedloss {

// `start` and `stop` must not run at the same time.
class Ticker {
 public:
  // The thread ends when `tick` returns false.
  Ticker(std::chrono::milliseconds interval, bool (*tick)()) : interval_(interval), tick_(tick) {}

  // False if there is no room for a thread.
  bool start() {
    stop();
    stopping_ = false;
    return thread_.start(run, this, size_t{1} << 20U);
  }

  // Returns when the thread has ended.
  void stop() {
    if (!thread_.joinable()) return;
    {
      const std::scoped_lock lock(guard_);
      stopping_ = true;
    }
    alarm_.notify_one();
    thread_.join();
  }

 private:
  static void run(void* ticker) {
    auto& self = *static_cast<Ticker*>(ticker);
    std::unique_lock lock(self.guard_);
    while (!self.alarm_.wait_for(lock, self.interval_, [&] { return self.stopping_; })) {
      if (!self.tick_()) break;
    }
  }

  std::chrono::milliseconds interval_;
  bool (*tick_)();
  Thread thread_;
  std::mutex guard_;
  std::condition_variable alarm_;
  bool stopping_ = false;
};

}  // namespace fusedloss
