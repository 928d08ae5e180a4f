// Linux and macOS.
#ifndef _WIN32

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "platform/system.hpp"

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

namespace fusedloss {

void* map_pages(size_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return data == MAP_FAILED ? nullptr : data;
}

void unmap_pages(void* data, size_t bytes) { munmap(data, bytes); }

bool offer_pages(void* data, size_t bytes) { return madvise(data, bytes, MADV_FREE) == 0; }

void ask_for_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  const size_t skipped = -reinterpret_cast<uintptr_t>(data) % static_cast<size_t>(getpagesize());
  madvise(static_cast<char*>(data) + skipped, bytes - skipped, MADV_HUGEPAGE);
#endif
}

int allowed_cores() {
#ifdef __linux__
  cpu_set_t sets[8];  // For the 8,192 cores that Linux can have.
  if (sched_getaffinity(0, sizeof(sets), sets) == 0) return CPU_COUNT_S(sizeof(sets), sets);
#endif
  return static_cast<int>(std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L));
}

size_t reported_cache_bytes() {
#if defined(__APPLE__)
  // Apple's own processors end at the second level.
  for (const char* name : {"hw.l3cachesize", "hw.perflevel0.l2cachesize"}) {
    size_t bytes = 0;
    size_t length = sizeof(bytes);
    if (sysctlbyname(name, &bytes, &length, nullptr, 0) == 0 && bytes > 0) return bytes;
  }
  return 0;
#elif defined(_SC_LEVEL3_CACHE_SIZE)
  return static_cast<size_t>(std::max(sysconf(_SC_LEVEL3_CACHE_SIZE), 0L));
#else
  return 0;
#endif
}

void around_forks(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(before, in_parent, in_child);
}

bool Thread::start(void (*routine)(void*), void* argument, size_t stack_bytes) {
  routine_ = routine;
  argument_ = argument;
  const auto run = [](void* thread) -> void* {
    const auto& self = *static_cast<Thread*>(thread);
    self.routine_(self.argument_);
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  if (pthread_t made; pthread_create(&made, &attributes, run, this) == 0) {
    handle_ = std::bit_cast<uintptr_t>(made);
  }
  pthread_attr_destroy(&attributes);
  return joinable();
}

void Thread::join() {
  if (const auto handle = std::exchange(handle_, {})) {
    pthread_join(std::bit_cast<pthread_t>(*handle), nullptr);
  }
}

}  // namespace fusedloss

#endif
