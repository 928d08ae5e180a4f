#include "platform/threads.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <exception>
#include <thread>
#include <utility>
#include <vector>

#include "platform/float_mode.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace fusedloss {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;
constexpr int most_threads = 128;

std::atomic<int> chosen_limit = 0;
std::atomic<int> quota = most_threads;
// libgomp hangs in a forked child if anything in the parent had used it.
std::atomic<bool> in_forked_child = false;
thread_local int local_limit = 0;

#ifdef _OPENMP

constexpr double microsecond = 1e3;
constexpr double millisecond = 1e6;

double now() {
  const auto since_start = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::nano>(since_start).count();
}

// The affinity costs a system call to read, which a short call can't afford every time.
int usable_cores(double time) {
  thread_local double checked = -1e18;
  thread_local int cores = 1;
  if (time - checked > 100 * millisecond) {
    cores = omp_get_num_procs();
    checked = time;
  }
  return cores;
}

int limit_for(int cores) {
  if (in_forked_child.load(relaxed)) return 1;
  int limit = chosen_limit.load(relaxed);
  if (limit == 0) limit = std::min({omp_get_max_threads(), cores, quota.load(relaxed)});
  if (local_limit != 0) limit = std::min(limit, local_limit);
  return std::min(limit, omp_get_thread_limit());
}

// Keeps an account of the time that threads have won. On busy cores a team waits whole time slices
// for its last member; once that has eaten the winnings, calls run serially for a while.
// Races between callers only blur the account, and no result depends on it.
class Ledger {
 public:
  bool worth_a_team(double time, double nanoseconds) {
    // Waking a sleeping team takes tens of microseconds. A burst of calls shares that cost.
    const bool in_burst = time - last_call_.exchange(time, relaxed) < millisecond;
    return time >= serial_until_.load(relaxed) && (in_burst || nanoseconds > 100 * microsecond);
  }

  void record(double time, double won) {
    constexpr double most_credit = 32 * millisecond;
    constexpr double most_caution = 32;  // So that trying again costs about 3%.
    constexpr double longest_rest = 1000 * millisecond;
    const double credit = std::min(credit_.load(relaxed) + won, most_credit);
    credit_.store(std::max(credit, 0.0), relaxed);
    if (credit == most_credit) caution_.store(1, relaxed);
    if (credit >= 0) return;
    // One stall may be an accident. The rests grow when stalls keep coming.
    const double caution = caution_.load(relaxed);
    serial_until_.store(time + std::min(-credit * caution, longest_rest), relaxed);
    caution_.store(std::min(4 * caution, most_caution), relaxed);
  }

 private:
  std::atomic<double> last_call_ = 0, serial_until_ = 0, credit_ = 0, caution_ = 1;
};

Ledger ledger;
std::atomic<int> callers = 0;

struct Caller {
  int including_this = ++callers;
  Caller() = default;
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  ~Caller() { --callers; }
};

// The largest team that this thread has been able to start.
thread_local int proven = 1;

// libgomp keeps a team for each thread that has led one, and shares it with every library in the
// process. A forked child would wait for ever for the members of the forking thread's team, and
// knows nothing of the other teams. The parent's next parallel region starts a new one.
void dismiss_team() {
  if (std::exchange(proven, 1) > 1) omp_pause_resource_all(omp_pause_soft);
}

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

void set_share(Tasks::Share& share, size_t count, size_t member, size_t members) {
  share.next.store(count * member / members, relaxed);
  share.end = count * (member + 1) / members;
}

void run_team(int threads, size_t count, double nanoseconds, double start, Work work) {
  // Helping one another passes cache lines around, which costs a short call more than it saves.
  const bool helping = nanoseconds > millisecond;
  thread_local std::array<Tasks::Share, most_threads> storage;
  const std::span shares(storage.data(), helping ? static_cast<size_t>(threads) : 0);
  for (size_t i = 0; i < shares.size(); ++i) set_share(shares[i], count, i, shares.size());
  std::exception_ptr failure;
  double serial_time = 0;
#pragma omp parallel num_threads(threads) firstprivate(shares, count, work)
  {
    const DefaultFloatMode mode;  // Another library may have left a member in any mode.
    const auto member = static_cast<size_t>(omp_get_thread_num());
    const double begun = member == 0 ? now() : 0;
    // A team may be smaller than asked for, and then the shares don't fit it.
    const auto members = static_cast<size_t>(omp_get_num_threads());
    Tasks::Share own;
    set_share(own, count, member, members);
    Tasks tasks = shares.size() != members ? Tasks({&own, 1}, 0) : Tasks(shares, member);
    try {
      work(tasks);
    } catch (...) {
#pragma omp critical(fusedloss_failure)
      failure = std::current_exception();
    }
    if (member == 0 && tasks.taken() > 0) {
      serial_time =
          (now() - begun) * static_cast<double>(count) / static_cast<double>(tasks.taken());
    }
  }
  const double end = now();
  ledger.record(end, serial_time - (end - start));
  if (failure) std::rethrow_exception(failure);
}

#endif

void run_alone(size_t count, Work work) {
  Tasks::Share all{0, count};
  Tasks tasks({&all, 1}, 0);
  work(tasks);
}

}  // namespace

std::optional<size_t> Tasks::next() {
  for (; visited_ < shares_.size(); ++visited_) {
    Share& share = shares_[(own_ + visited_) % shares_.size()];
    // A thread's last task is left to it: moving its data would cost more than the wait.
    if (share.next.load(relaxed) + (visited_ > 0 ? 1 : 0) >= share.end) continue;
    if (const size_t task = share.next.fetch_add(1, relaxed); task < share.end) {
      ++taken_;
      return task;
    }
  }
  return {};
}

void run_tasks(size_t count, [[maybe_unused]] double nanoseconds, Work work) {
#ifdef _OPENMP
  // Entering and leaving a parallel region takes one to two microseconds.
  const double worthwhile = std::min(
      {nanoseconds / (2.5 * microsecond), static_cast<double>(count), double{most_threads}});
  if (worthwhile >= 2) {
    const Caller caller;
    const double start = now();
    const int fair_share = limit_for(usable_cores(start)) / caller.including_this;
    const int threads = std::min(fair_share, static_cast<int>(worthwhile));
    if (threads > 1 && ledger.worth_a_team(start, nanoseconds) && can_start(threads)) {
      run_team(threads, count, nanoseconds, start, work);
    } else {
      run_alone(count, work);
    }
    return;
  }
#endif
  run_alone(count, work);
}

int thread_limit() {
#ifdef _OPENMP
  return limit_for(omp_get_num_procs());
#else
  return 1;
#endif
}

void set_thread_limit(int threads) { chosen_limit = threads; }

int set_local_thread_limit(int threads) { return std::exchange(local_limit, threads); }

void describe_process(int cpu_quota, bool forked) {
  if (cpu_quota > 0) quota = cpu_quota;
  in_forked_child = forked;
#ifdef _OPENMP
  pthread_atfork(dismiss_team, nullptr, [] { in_forked_child = true; });
#endif
}

bool has_openmp() {
#ifdef _OPENMP
  return true;
#else
  return false;
#endif
}

}  // namespace fusedloss
