#include "platform/threads.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <exception>
#include <utility>

#include "platform/float_mode.hpp"
#include "platform/system.hpp"
#include "platform/team.hpp"

namespace fusedloss {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;
using team::most_threads;

std::atomic<int> chosen_limit = 0;
std::atomic<int> quota = most_threads;
// A forked child has none of its parent's threads, and libgomp would wait for them.
std::atomic<bool> in_forked_child = false;
thread_local int local_limit = 0;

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
    cores = team::cores();
    checked = time;
  }
  return cores;
}

int limit_for(int cores) {
  if (in_forked_child.load(relaxed)) return 1;
  int limit = chosen_limit.load(relaxed);
  if (limit == 0) limit = std::min({team::preferred_size(), cores, quota.load(relaxed)});
  if (local_limit != 0) limit = std::min(limit, local_limit);
  return std::min(limit, team::size_limit());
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

void set_share(Tasks::Share& share, size_t count, size_t member, size_t members) {
  share.next.store(count * member / members, relaxed);
  share.end = count * (member + 1) / members;
}

// What a team's members share. They read one cache line, which has to travel to each of them.
struct alignas(128) Call {
  std::span<Tasks::Share> shares;
  size_t count;
  Work work;
  std::atomic<bool> failed = false;
  std::exception_ptr failure = nullptr;
  alignas(128) double serial_time = 0;

  void take_part(size_t member, size_t members) noexcept {
    const DefaultFloatMode mode;  // Another library may have left a member in any mode.
    const double begun = member == 0 ? now() : 0;
    Tasks::Share own;
    set_share(own, count, member, members);
    // A team may be smaller than asked for, and then the shares don't fit it.
    Tasks tasks = shares.size() != members ? Tasks({&own, 1}, 0) : Tasks(shares, member);
    try {
      work(tasks);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
    if (member == 0 && tasks.taken() > 0) {
      serial_time =
          (now() - begun) * static_cast<double>(count) / static_cast<double>(tasks.taken());
    }
  }
};

void run_team(int threads, bool crowded, size_t count, double nanoseconds, double start,
              Work work) {
  // Helping one another passes cache lines around, which costs a short call more than it saves.
  const bool helping = nanoseconds > millisecond;
  thread_local std::array<Tasks::Share, most_threads> storage;
  const std::span shares(storage.data(), helping ? static_cast<size_t>(threads) : 0);
  for (size_t i = 0; i < shares.size(); ++i) set_share(shares[i], count, i, shares.size());
  Call call{shares, count, work};
  const team::Part part = [](void* shared, size_t member, size_t members) noexcept {
    static_cast<Call*>(shared)->take_part(member, members);
  };
  team::run(threads, crowded, part, &call);
  const double end = now();
  ledger.record(end, call.serial_time - (end - start));
  if (call.failure) std::rethrow_exception(call.failure);
}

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

void run_tasks(size_t count, double nanoseconds, Work work) {
  // Starting a team and waiting for it takes one to two microseconds.
  const double worthwhile = std::min(
      {nanoseconds / (2.5 * microsecond), static_cast<double>(count), double{most_threads}});
  if (!(worthwhile >= 2)) return run_alone(count, work);
  const Caller caller;
  const double start = now();
  const int cores = usable_cores(start);
  const int threads =
      std::min(limit_for(cores) / caller.including_this, static_cast<int>(worthwhile));
  if (threads <= 1 || !ledger.worth_a_team(start, nanoseconds)) return run_alone(count, work);
  run_team(threads, threads > cores, count, nanoseconds, start, work);
}

int thread_limit() { return limit_for(team::cores()); }

void set_thread_limit(int threads) { chosen_limit = threads; }

int set_local_thread_limit(int threads) { return std::exchange(local_limit, threads); }

void describe_process(int cpu_quota, bool forked) {
  if (cpu_quota > 0) quota = cpu_quota;
  in_forked_child = forked;
  around_forks(team::dismiss, nullptr, [] { in_forked_child = true; });
}

bool has_openmp() {
#ifdef _OPENMP
  return true;
#else
  return false;
#endif
}

}  // namespace fusedloss
