// Who is blamed for a wait, and why a program hangs. The programs' headers describe the scenarios.
#include <unistd.h>

#include <csignal>
#include <random>
#include <utility>

#include "reporter/model/hang.h"
#include "shim/sync/glibc_locks.h"
#include "shim/sync/wait_debt.h"
#include "tests/support/test.h"

namespace libstat::test {
namespace {

// The share of a lock's wait that `list` puts on call sites in functions with that prefix.
double share_of(const Json& lock, const std::string& list, const std::string& function) {
  double seconds = 0;
  for (const Json& entry : lock.at(list)) {
    if (at(entry, "stack.0.function").get<std::string>().starts_with(function))
      seconds += number(entry, list == "holders" ? "caused_wait_seconds" : "wait_seconds");
  }
  return seconds / number(lock, "wait_seconds");
}

struct HungProgram {
  explicit HungProgram(const std::string& scenario)
      : process({program("hangs"), scenario}, preloaded(trace)) {
    process.wait_for_output("ready");
  }
  [[nodiscard]] Json stuck() const { return statreport_json({"stuck", "--json", trace}); }
  void kill() {
    process.signal(SIGKILL);
    process.wait();
  }

  Scratch scratch;
  std::string trace = scratch / "trace";
  Background process;
};

size_t line_of(const std::string& marker) {
  const auto lines = lines_of(read_file(source_path("tests/programs/hangs.c")));
  return 1 +
         static_cast<size_t>(std::find_if(lines.begin(), lines.end(),
                                          [&](const std::string& line) { return line.ends_with(marker); }) -
                             lines.begin());
}

void check_ring_of_three(const Json& stuck) {
  const std::map<std::string, std::string> wanted{
      {"ring0", "ledger"}, {"ring1", "journal"}, {"ring2", "accounts"}};
  REQUIRE(stuck["deadlocks"].size() == 1);
  const Json& threads = at(stuck, "deadlocks.0.threads");
  REQUIRE(threads.size() == 3);
  for (size_t i = 0; i < 3; i++) {
    CHECK(threads[i]["lock"] == wanted.at(threads[i]["name"]));
    CHECK(threads[i]["held_by"] == threads[(i + 1) % 3]["tid"]);
    CHECK(at(threads[i], "stack.0.line") == line_of("// second"));
    CHECK(at(threads[i], "holders.0.stack.0.line") == line_of("// first"));
  }
}

}  // namespace

TEST_CASE("a wait goes to the slow holder, and to the frequent taker as waiter") {
  const std::string form =
      GENERATE("mutex", "recursive", "condition", "std_mutex", "writer", "reader", "spin");
  const Recording recording({program("lock_blame"), form});
  const Json lock = at(recording.json({"locks"}), "locks.0");
  CAPTURE(form, lock);
  CHECK(share_of(lock, "holders", "slow_holder") >= 0.85);
  CHECK(share_of(lock, "waiters", "frequent_taker") >= 0.85);
  CHECK(share_of(lock, "waiters", "") == Approx(1));
  const Json& threads = at(lock, "waiters.0.threads");
  REQUIRE(threads.size() == 2);
  CHECK(threads[0]["name"] == "taker");
  CHECK(number(threads, "0.wait_seconds") + number(threads, "1.wait_seconds") ==
        Approx(number(lock, "waiters.0.wait_seconds")));
  CHECK(contains(statreport({recording.trace}).out, "of it while slow_holder"));
}

TEST_CASE("locks that come from one place add up under it") {
  const auto [form, name] = GENERATE(table<std::string, std::string>(
      {{"static_buckets", "locks in static_buckets"}, {"heap_buckets", "locks made in make_buckets"}}));
  const Json locks = Recording({program("lock_blame"), form}).json({"locks"});
  const Json& place = at(locks, "places.0");
  CHECK(contains(place["name"].get<std::string>(), name));
  CHECK(place["lock_count"] == 3);
  double seconds = 0;
  for (const Json& lock : locks["locks"]) seconds += number(lock, "wait_seconds");
  CHECK(number(place, "wait_seconds") == Approx(seconds));
  CHECK(share_of(place, "holders", "slow_holder") >= 0.85);
}

TEST_CASE("the verdict gives waiting as a share of all threads' time") {
  const Json report = record({program("lock_blame"), "mutex"});
  double lived = 0;
  for (const Json& thread : at(report, "processes.0.threads"))
    lived += number(thread, "end_seconds") - number(thread, "start_seconds");
  const std::string message = at(report, "run.verdict.message");
  CHECK(std::stod(message.substr(message.find("spent ") + 6)) ==
        Approx(100 * number(report, "run.sync.lock_wait_seconds") / lived).margin(1));
}

TEST_CASE("a ring is named with each thread, lock and line, live and after SIGKILL") {
  HungProgram hung("ring");
  check_ring_of_three(hung.stuck());
  CHECK(number(hung.stuck(), "blocked.0.seconds") > 0);
  CHECK(contains(statreport({hung.trace}).out, "Deadlock:     3 threads"));
  hung.kill();
  check_ring_of_three(hung.stuck());
  CHECK(at(hung.stuck(), "blocked.0.seconds").is_null());
  CHECK(contains(statreport({"stuck", hung.trace}).out, "3 threads wait for each other"));
  CHECK(statreport_json({"locks", "--json", hung.trace})["locks"].size() == 3);
}

TEST_CASE("each kind of deadlock is found") {
  const auto [scenario, cause, thread_count] =
      GENERATE(table<std::string, std::string, size_t>({{"self", "self", 1},
                                                        {"upgrade", "self", 1},
                                                        {"join", "ring", 2},
                                                        {"condition", "ring", 2},
                                                        {"exited", "owner_exited", 1},
                                                        {"fork", "owner_exited", 1}}));
  CAPTURE(scenario);
  HungProgram hung(scenario);
  wait_until("a deadlock", [&] { return !hung.stuck()["deadlocks"].empty(); });
  hung.kill();
  const Json deadlocks = hung.stuck()["deadlocks"];
  REQUIRE(deadlocks.size() == 1);
  CHECK(deadlocks[0]["cause"] == cause);
  CHECK(deadlocks[0]["threads"].size() == thread_count);
}

TEST_CASE("a wait that can end is no deadlock") {
  const auto [scenario, blocked_count] = GENERATE(
      table<std::string, size_t>({{"pool", 3}, {"timed_ring", 3}, {"chain", 2}, {"handed_over", 1}}));
  CAPTURE(scenario);
  const Json stuck = HungProgram(scenario).stuck();
  CHECK(stuck["deadlocks"].empty());
  CHECK(stuck["blocked"].size() == blocked_count);
  CHECK(at(stuck, "blocked.0.idle") == (scenario == "pool"));
}

TEST_CASE("busy threads that take locks in order never show a deadlock") {
  HungProgram busy("ordered");
  for (int reading = 0; reading < 30; reading++) REQUIRE(busy.stuck()["deadlocks"].empty());
  busy.kill();
  CHECK(busy.stuck()["deadlocks"].empty());
}

TEST_CASE("OpenMP's waits are seen on both runtimes", "[heavy]") {
  const Arguments compiler = GENERATE(Arguments{"gcc"}, Arguments{"gcc", "-Wl,-z,now"}, Arguments{"clang"});
  const Scratch scratch;
  output_of(compiler + Arguments{"-g", "-O1", "-fopenmp", "-I", source_path(""), "-o", scratch / "waits",
                                 source_path("tests/openmp_waits.c")});
  const std::map<std::string, std::string> names{{"critical", "omp critical"},
                                                 {"named", "omp critical (tally)"},
                                                 {"lock", "plain_lock"},
                                                 {"nest_lock", "nest_lock"}};
  for (const auto& [form, name] : names) {
    const Json lock = at(Recording({scratch / "waits", form}).json({"locks"}), "locks.0");
    CAPTURE(compiler, lock);
    CHECK(lock["name"] == name);
    CHECK(lock["wait_count"] == 1);
    CHECK(share_of(lock, "holders", "hold") >= 0.85);
    CHECK(share_of(lock, "waiters", "queue_up") == Approx(1));
  }
  const Json run = record({scratch / "waits", "barrier"})["run"];
  CHECK(number(run, "sync.barrier.count") == 2);
  CHECK(number(run, "sync.barrier.wait_seconds") > 0.1);
}

TEST_CASE("holders are charged with all that their waiters waited, and no more") {
  constexpr uint64_t kStepNs = 64'000;
  std::mt19937_64 random(GENERATE(1U, 2U, 3U));
  WaitDebt debt;
  uint64_t now_ns = (random() >> 8) / kStepNs * kStepNs;
  uint64_t waiters = 0;
  uint64_t owed_ns = 0;
  for (int step = 0; step < 2000; step++) {
    now_ns += kStepNs;
    owed_ns += waiters * kStepNs;
    const uint64_t choice = random() % 3;
    if (choice == 0) REQUIRE(debt.claim(now_ns) == std::exchange(owed_ns, 0));
    if (choice == 1) debt.join(now_ns), waiters++;
    if (choice == 2 && waiters > 0) debt.leave(now_ns), waiters--;
    REQUIRE(debt.is_clear() == (waiters == 0 && owed_ns == 0));
  }
}

TEST_CASE("a priority ceiling does not pass for an owner") {
  REQUIRE(glibc::has_glibc_layout(pthread_mutex_trylock, gettid()));
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_PROTECT);
  pthread_mutexattr_setprioceiling(&attributes, 2);
  pthread_mutex_t mutex;
  REQUIRE(pthread_mutex_init(&mutex, &attributes) == 0);
  CHECK(glibc::fields_of(&mutex).lock != 0);
  CHECK_FALSE(glibc::fields_of(&mutex).is_locked());
}

TEST_CASE("rings leave out the threads that only queue behind them") {
  using Graph = std::vector<std::vector<size_t>>;
  CHECK(find_rings({{1}, {2}, {3, 1}, {}, {4}, {0}}) == Graph{{1, 2}, {4}});
  CHECK(find_rings({{1, 2}, {2}, {}}).empty());
}

}  // namespace libstat::test
