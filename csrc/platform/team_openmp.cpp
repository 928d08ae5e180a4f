#ifdef _OPENMP

#include <omp.h>

#include <thread>
#include <utility>
#include <vector>

#include "platform/team.hpp"

namespace fusedloss::team {
namespace {

// The largest team that this thread has been able to start.
thread_local int proven = 1;

// libgomp ends the process if it can't start a thread, so the first attempt is ours. The C library
// keeps the stacks for the team.
bool can_start(int threads) {
  if (threads <= proven) return true;
  std::vector<std::thread> trials;
  try {
    for (; proven < threads; ++proven) trials.emplace_back([] {});
  } catch (const std::exception&) {
    proven -= static_cast<int>(trials.size());
  }
  for (std::thread& trial : trials) trial.join();
  return threads <= proven;
}

}  // namespace

int preferred_size() { return omp_get_max_threads(); }

int size_limit() { return omp_get_thread_limit(); }

// OMP_PROC_BIND pins each thread to one core, and then only OpenMP knows how many there were.
int cores() { return omp_get_num_procs(); }

void run(int threads, bool /*crowded*/, Part part, void* shared) {
  if (!can_start(threads)) return part(shared, 0, 1);
#pragma omp parallel num_threads(threads) firstprivate(part, shared)
  part(shared, static_cast<size_t>(omp_get_thread_num()),
       static_cast<size_t>(omp_get_num_threads()));
}

// libgomp keeps a team for each thread that has led one, and shares it with every library in the
// process. A forked child would wait for ever for the members of the forking thread's team, and
// knows nothing of the other teams. The parent's next parallel region starts a new one.
void dismiss() {
  if (std::exchange(proven, 1) > 1) omp_pause_resource_all(omp_pause_soft);
}

}  // namespace fusedloss::team

#endif
