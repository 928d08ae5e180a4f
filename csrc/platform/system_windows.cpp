#ifdef _WIN32

#include <process.h>
#include <windows.h>

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "platform/system.hpp"

namespace fusedloss {

void* map_pages(size_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void unmap_pages(void* data, size_t /*bytes*/) { VirtualFree(data, 0, MEM_RELEASE); }

bool offer_pages(void* data, size_t bytes) {
  return VirtualAlloc(data, bytes, MEM_RESET, PAGE_READWRITE) != nullptr;
}

// They need a privilege that few users have.
void ask_for_huge_pages(void* /*data*/, size_t /*bytes*/) {}

int allowed_cores() {
  const DWORD all = GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
  DWORD cores = all;
  // A mask covers one group of 64 cores, so only one with gaps is a limit.
  DWORD_PTR own = 0;
  DWORD_PTR group = 0;
  if (GetProcessAffinityMask(GetCurrentProcess(), &own, &group) != 0 && own != group) {
    cores = static_cast<DWORD>(std::popcount(own));
  }
  // A container's quota, in ten-thousandths of the machine.
  constexpr DWORD capped =
      JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
  JOBOBJECT_CPU_RATE_CONTROL_INFORMATION rate{};
  if (QueryInformationJobObject(nullptr, JobObjectCpuRateControlInformation, &rate, sizeof(rate),
                                nullptr) != 0 &&
      (rate.ControlFlags & capped) == capped) {
    cores = std::min(cores, (rate.CpuRate * all + 9999) / 10000);
  }
  return std::max(static_cast<int>(cores), 1);
}

size_t reported_cache_bytes() {
  DWORD length = 0;
  GetLogicalProcessorInformation(nullptr, &length);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(
      length / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  if (GetLogicalProcessorInformation(parts.data(), &length) == 0) return 0;
  const auto found = std::ranges::find_if(parts, [](const auto& part) {
    return part.Relationship == RelationCache && part.Cache.Level == 3;
  });
  return found != parts.end() ? found->Cache.Size : 0;
}

void around_forks(void (* /*before*/)(), void (* /*in_parent*/)(), void (* /*in_child*/)()) {}

bool Thread::start(void (*routine)(void*), void* argument, size_t stack_bytes) {
  routine_ = routine;
  argument_ = argument;
  const auto run = [](void* thread) -> unsigned {
    const auto& self = *static_cast<Thread*>(thread);
    self.routine_(self.argument_);
    return 0;
  };
  const uintptr_t made = _beginthreadex(nullptr, static_cast<unsigned>(stack_bytes), run, this,
                                        STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr);
  if (made != 0) handle_ = made;
  return joinable();
}

void Thread::join() {
  if (const auto handle = std::exchange(handle_, {})) {
    WaitForSingleObject(std::bit_cast<HANDLE>(*handle), INFINITE);
    CloseHandle(std::bit_cast<HANDLE>(*handle));
  }
}

}  // namespace fusedloss

#endif
