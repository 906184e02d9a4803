// Planted waits, tries and yields, on every kind of lock. programs/sync_calls.c describes the scenarios.
#include "tests/support/test.h"

namespace libstat::test {
namespace {

// The calls that can block, by the kind that they are counted under.
const std::map<std::string, Arguments> kBlockingCalls = {
    {"mutex",
     {"pthread_mutex_lock", "pthread_mutex_timedlock", "pthread_mutex_clocklock", "mtx_lock",
      "mtx_timedlock"}},
    {"rwlock",
     {"pthread_rwlock_rdlock", "pthread_rwlock_wrlock", "pthread_rwlock_timedrdlock",
      "pthread_rwlock_timedwrlock", "pthread_rwlock_clockrdlock", "pthread_rwlock_clockwrlock"}},
    {"spinlock", {"pthread_spin_lock"}},
    {"semaphore", {"sem_wait", "sem_timedwait", "sem_clockwait"}},
    {"condition",
     {"pthread_cond_wait", "pthread_cond_timedwait", "pthread_cond_clockwait", "old_cond_wait",
      "old_cond_timedwait", "cnd_wait", "cnd_timedwait"}},
    {"barrier", {"pthread_barrier_wait"}},
    {"futex", {"futex_wait", "futex_wait_bitset", "futex_clock_pi"}}};

bool has_try_form(const std::string& kind) {
  return kind != "condition" && kind != "barrier" && kind != "futex";
}

// The program prints the least and the most that its wait can have lasted.
void check_within_printed_bounds(const Recording& recording, double wait_seconds) {
  const Json bounds = Json::parse(recording.outcome.out);
  CHECK(wait_seconds >= number(bounds, "0"));
  CHECK(wait_seconds <= number(bounds, "1"));
}

void check_planted_wait(const std::string& kind, const std::string& call, bool times_out) {
  const Recording recording({program("sync_calls"), times_out ? "time_out" : "wait", call});
  CAPTURE(call, recording.outcome.out);
  REQUIRE(recording.outcome.status == 0);
  const Json report = recording.json();
  const Json& sync = at(report, "run.sync");
  const Json& waiter = at(report, "processes.0.threads.1.sync." + kind);
  const int main_thread_count = has_try_form(kind) || kind == "barrier" ? 1 : 0;
  // A wait on a condition or a futex is complete when it runs out; a lock was then not acquired.
  const int waiter_count = times_out && has_try_form(kind) ? 0 : 1;

  CHECK(number(waiter, "count") == waiter_count);
  CHECK(number(sync[kind], "count") == main_thread_count + waiter_count);
  CHECK(sync[kind]["contended_count"] == (has_try_form(kind) ? Json(waiter_count) : Json()));
  check_within_printed_bounds(recording, number(waiter, "wait_seconds"));
  check_within_printed_bounds(recording, number(sync[kind], "max_wait_seconds"));
  CHECK((number(sync, "spin_count") > 0) == (kind == "spinlock"));
  for (const auto& [other, calls] : kBlockingCalls) {
    CAPTURE(other);
    if (other != kind)
      CHECK(number(sync[other], "count") == (kind == "condition" && other == "mutex" ? 1 : 0));
  }
}

}  // namespace

TEST_CASE("a planted wait is counted once, on its thread, and timed as the program saw it") {
  for (const auto& [kind, calls] : kBlockingCalls) {
    for (const std::string& call : calls) check_planted_wait(kind, call, false);
  }
}

TEST_CASE("a wait that runs out is timed, but is no acquisition") {
  for (const auto& [kind, calls] : kBlockingCalls) {
    for (const std::string& call : calls) {
      if (contains(call, "timed") || contains(call, "_clock") || contains(call, "bitset"))
        check_planted_wait(kind, call, true);
    }
  }
}

TEST_CASE("a free lock is counted, with no contention and no wait") {
  for (const auto& [kind, calls] : kBlockingCalls) {
    for (const std::string& call : has_try_form(kind) ? calls : Arguments()) {
      CAPTURE(call);
      const Json sync = at(record({program("sync_calls"), "free", call}), "run.sync");
      CHECK(number(sync[kind], "count") == 1000);
      CHECK(number(sync[kind], "contended_count") == 0);
      CHECK(number(sync[kind], "wait_seconds") == 0);
      CHECK(number(sync, "spin_count") == 0);
    }
  }
}

TEST_CASE("each failed try is one spin") {
  const auto [kind, call] = GENERATE(table<std::string, std::string>({{"mutex", "pthread_mutex_trylock"},
                                                                      {"mutex", "mtx_trylock"},
                                                                      {"rwlock", "pthread_rwlock_tryrdlock"},
                                                                      {"rwlock", "pthread_rwlock_trywrlock"},
                                                                      {"spinlock", "pthread_spin_trylock"},
                                                                      {"semaphore", "sem_trywait"}}));
  CAPTURE(call);
  const Json report = record({program("sync_calls"), "try", call});
  CHECK(number(report, "run.sync.spin_count") == 1000);
  CHECK(number(report, "processes.0.threads.1.sync.spin_count") == 1000);
  CHECK(number(report, "run.sync." + kind + ".count") == 2);
  CHECK(number(report, "run.sync." + kind + ".contended_count") == 0);
}

TEST_CASE("yields are counted on each thread, C11's too") {
  const Json report = record({program("sync_calls"), "yield", GENERATE("sched_yield", "thrd_yield")});
  CHECK(number(report, "run.sync.yield_count") == 2000);
  CHECK(number(report, "processes.0.threads.1.sync.yield_count") == 1000);
  CHECK(number(report, "run.tasks.count") == 2);
}

TEST_CASE("taking stacks adds no lock to the program's counts") {
  const Json report =
      record({program("heap_calls"), "mixed"}, {.env = {{"LIBSTAT_STACKS", GENERATE("auto", "all")}}});
  for (const auto& [kind, calls] : kBlockingCalls) CHECK(number(report, "run.sync." + kind + ".count") == 0);
}

TEST_CASE("a contended Rust Mutex shows under futex", "[heavy]") {
  const Scratch scratch;
  output_of({"rustc", "-o", scratch / "contended", source_path("tests/programs/contended_mutex.rs")});
  const Recording recording({scratch / "contended"});
  const Json futex = at(recording.json(), "processes.0.threads.1.sync.futex");
  CHECK(number(futex, "count") >= 1);
  check_within_printed_bounds(recording, number(futex, "wait_seconds"));
}

}  // namespace libstat::test
