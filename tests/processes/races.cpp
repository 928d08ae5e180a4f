// Uses the pool of threads and the buffers from several threads at once, as a Python without a GIL
// does. .ci/steps/pool.sh runs it under ThreadSanitizer.
#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <thread>
#include <vector>

#include "platform/buffers.hpp"
#include "platform/team.hpp"
#include "platform/threads.hpp"

namespace {

using namespace fusedloss;

std::atomic<int> wrong = 0, helped = 0, thrown = 0;

// Every task fills its own part of a buffer, which no other call may hold meanwhile.
void call(int mark, size_t size, bool fails) {
  constexpr size_t parts = 16;
  const Buffer buffer = acquire_buffer(size * sizeof(int));
  auto* const data = static_cast<int*>(buffer.data);
  const auto caller = std::this_thread::get_id();
  try {
    run_tasks(parts, mark % 2 == 0 ? 2e5 : 2e6, [&](Tasks& tasks) {
      if (std::this_thread::get_id() != caller) helped.fetch_add(1, std::memory_order_relaxed);
      if (fails) throw std::runtime_error("on every member");
      while (const auto part = tasks.next()) {
        std::fill_n(data + *part * (size / parts), size / parts, mark);
      }
    });
    if (fails || !std::all_of(data, data + size, [&](int x) { return x == mark; })) ++wrong;
  } catch (const std::runtime_error&) {
    ++thrown;
  }
  release_buffer(buffer);
}

// Without the account of time won, which would soon make such short calls serial.
void lead_a_team(bool crowded) {
  size_t found[3] = {};
  const team::Part part = [](void* shared, size_t member, size_t members) noexcept {
    static_cast<size_t*>(shared)[member] = members;
  };
  team::run(3, crowded, part, found);
  if (std::ranges::count(found, 3) != 3) ++wrong;
}

}  // namespace

int main() {
  expect_no_gil();
  set_thread_limit(12);
  std::vector<std::thread> callers;
  for (int k = 0; k < 4; ++k) {
    callers.emplace_back([k] {
      for (int i = 0; i < 2000; ++i) {
        call(k * 10000 + i, i % 16 == 1 ? 32768 : 512, i % 100 == 99);
        if (i % 10 == 0) lead_a_team(i % 100 != 0);
        if (i % 200 == k) team::dismiss();
        if (i % 300 == k) drop_idle_buffers();
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
  team::dismiss();
  drop_idle_buffers();
  std::printf("%d wrong, %d thrown, %d helped\n", wrong.load(), thrown.load(), helped.load());
  return wrong == 0 && thrown == 80 && helped > 0 ? 0 : 1;
}
