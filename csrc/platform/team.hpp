// The threads that share a call. They are OpenMP's, in team_openmp.cpp, or else the pool's, in
// team_pool.cpp. threads.cpp decides how many to use.
#pragma once

#include <cstddef>

namespace fusedloss::team {

constexpr int most_threads = 128;

// What OMP_NUM_THREADS or threadpoolctl asks of this thread's calls.
int preferred_size();
// OMP_THREAD_LIMIT.
int size_limit();
int cores();

using Part = void (*)(void* shared, size_t member, size_t members) noexcept;

// Runs `part` on at most this many threads, of which the caller is member 0, and waits for them.
// `crowded` says that they outnumber the cores.
void run(int threads, bool crowded, Part part, void* shared);

// Ends the threads that a forked child could wait for, or that Python would warn of.
void dismiss();

}  // namespace fusedloss::team
