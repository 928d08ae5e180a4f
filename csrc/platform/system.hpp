// What the operating system provides. system_posix.cpp and system_windows.cpp each define it all.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace fusedloss {

// Null if there is no room.
void* map_pages(size_t bytes);
void unmap_pages(void* data, size_t bytes);
// Lets the system take the pages, if it needs them before they are next written. False if it can't.
bool offer_pages(void* data, size_t bytes);
// A hint, for the whole pages among these bytes.
void ask_for_huge_pages(void* data, size_t bytes);

// The cores that this thread may run on.
int allowed_cores();
// 0 if the system doesn't say.
size_t reported_cache_bytes();

// Any may be null. Windows has no forks.
void around_forks(void (*before)(), void (*in_parent)(), void (*in_child)());

// Unlike a std::thread, it has a stack of the same size everywhere, and allocates nothing. With
// glibc the default stack and a thread's first free() reserve 72 MiB of address space.
class Thread {
 public:
  // False if there is no room for a thread.
  bool start(void (*routine)(void*), void* argument, size_t stack_bytes);
  void join();

  [[nodiscard]] bool joinable() const { return handle_.has_value(); }

 private:
  std::optional<uintptr_t> handle_;
  void (*routine_)(void*) = nullptr;
  void* argument_ = nullptr;
};

}  // namespace fusedloss
