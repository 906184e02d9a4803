// What the figures mean: phases, trees, running programs and verdicts.
#include <sched.h>
#include <sys/resource.h>

#include <csignal>
#include <iterator>
#include <sstream>

#include "reporter/model/findings.h"
#include "reporter/model/lineage.h"
#include "tests/support/test.h"

namespace libstat::test {
namespace {

Json record_course(const std::string& course) {
  return Recording({program("courses"), course}).json();
}

void check_phases_add_up(const Json& report) {
  Json accounts = report["processes"];
  accounts.push_back(report["run"]);
  for (const Json& account : accounts) {
    for (const char* column : {"cpu_seconds", "wall_seconds"}) {
      double sum = 0;
      for (const char* phase : {"init", "mutator", "allocator", "profiler", "exit"}) {
        const Json& seconds = account["time"][phase][column];
        if (seconds.is_null()) continue;
        CHECK(seconds >= 0);
        sum += seconds.get<double>();
      }
      CHECK(sum == Approx(account["time"]["total"][column].get<double>()).epsilon(0).margin(1e-9));
    }
  }
}

std::vector<double> printed_numbers(const Recording& recording) {
  std::istringstream words(recording.outcome.out);
  return {std::istream_iterator<double>(words), {}};
}

// The stated error must cover the truth, and may not buy that by being wider than `widest_error`.
void check_peak(const Json& heap, double truth, double widest_error) {
  CHECK(std::abs(number(heap, "max_live_bytes") - truth) <= number(heap, "max_live_error_bytes"));
  CHECK(number(heap, "max_live_error_bytes") <= widest_error);
}

// Of every process that the test has waited for.
double reaped_cpu_seconds() {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  const auto seconds = [](timeval time) {
    return static_cast<double>(time.tv_sec * 1'000'000 + time.tv_usec) / 1e6;
  };
  return seconds(usage.ru_utime) + seconds(usage.ru_stime);
}

// Images for the cases that a kernel cannot be made to produce on demand.
Image made_up_image(uint32_t id, int32_t pid, uint64_t start_ticks, uint64_t load_ns,
                    const Arguments& command) {
  Image image;
  image.process.id = id;
  image.process.pid = pid;
  image.process.start_ticks = start_ticks;
  image.process.at_load.time_ns = load_ns;
  image.command = command;
  return image;
}

RecordedChild made_up_child(format::ChildEvent event, int32_t pid, uint64_t time_ns,
                            const Arguments& command = {}) {
  RecordedChild child{{}, command};
  child.record.event = event;
  child.record.pid = pid;
  (event == format::ChildEvent::reaped ? child.record.end_ns : child.record.start_ns) = time_ns;
  return child;
}

}  // namespace

TEST_CASE("the phases add up to the total, and none is negative") {
  const std::string course = GENERATE("phases", "allocating", "allocating_threads", "locking", "killed",
                                      "killed_child", "killed_threads", "exec_chain", "overlapping");
  CAPTURE(course);
  check_phases_add_up(record_course(course));
}

// The mutator's time is what the other phases leave, so their sum alone could hide a wrong total.
TEST_CASE("the total CPU time is the kernel's") {
  const std::string course =
      GENERATE("phases", "allocating", "allocating_threads", "exec_chain", "killed_child");
  CAPTURE(course);
  const double before = reaped_cpu_seconds();
  const Recording recording({program("courses"), course});
  const double truth = reaped_cpu_seconds() - before;
  // The kernel also counts the first process's teardown.
  CHECK(number(recording.json(), "run.time.total.cpu_seconds") == Approx(truth).epsilon(0.03));
}

TEST_CASE("time falls in the phase that spent it") {
  const Recording recording({program("courses"), "phases"});
  const std::vector<double> ends = printed_numbers(recording);
  const Json time = recording.json()["run"]["time"];
  const auto check_phase = [&](const std::string& phase, double truth) {
    CAPTURE(phase);
    // The program's clock also counts the shim.
    CHECK(number(time, phase + ".cpu_seconds") == Approx(truth).epsilon(0).margin(0.003));
  };
  check_phase("init", ends.at(0));
  check_phase("mutator", ends.at(1) - ends.at(0));
  check_phase("exit", ends.at(2) - ends.at(1));
  CHECK(number(time, "mutator.wall_seconds") >= 0.29);
  CHECK(number(time, "allocator.cpu_seconds") == 0);
}

TEST_CASE("an image is not charged for the one it replaced, and their peak is exact") {
  const Json report = record_course("exec_chain");
  REQUIRE(report["processes"].size() == 2);
  CHECK(number(report, "processes.0.time.total.cpu_seconds") >= 0.15);
  CHECK(number(report, "processes.1.time.total.cpu_seconds") < 0.1);
  CHECK(number(report, "processes.1.memory.max_rss_bytes") < 28e6);
  CHECK(number(report, "run.heap.max_live_bytes") == 30e6);
  CHECK(number(report, "run.heap.max_live_error_bytes") == 0);
  CHECK(number(report, "run.tasks.count") == 1);
}

TEST_CASE("a watched death has the clocks and RSS that came after its last sample") {
  const Json report = record_course("killed_child");
  CHECK(at(report, "processes.1.end.signal") == SIGKILL);
  CHECK(number(report, "processes.1.time.total.cpu_seconds") >= 0.1);
  CHECK(number(report, "processes.1.memory.max_rss_bytes") >= 40e6);
  CHECK(number(report, "processes.0.time.total.cpu_seconds") < 0.05);
  CHECK(report["run"]["notes"].empty());
}

TEST_CASE("an unwatched death keeps its counts, and says that its clocks stopped") {
  const Json report = record_course("killed");
  CHECK(at(report, "processes.0.end.kind") == "unknown");
  CHECK(number(report, "run.heap.end_live_bytes") == 40e6);
  CHECK(has_note(report["run"], "end_not_observed"));
}

TEST_CASE("calls that no reading covers have no time, and not a time of 0") {
  const Json run = record_course("killed_at_once")["run"];
  REQUIRE(number(run, "heap.large.call_count") == 1);
  // A slow start may bring a sample after all.
  const bool was_timed = !at(run, "heap.large.max_pause_seconds").is_null();
  CHECK(at(run, "heap.large.cpu_seconds").is_number() == was_timed);
  CHECK(at(run, "time.allocator.cpu_seconds").is_number() == was_timed);
}

TEST_CASE("average residency counts idle time") {
  const Recording recording({program("courses"), "plateau"});
  const Json run = recording.json()["run"];
  const double share_held = printed_numbers(recording).at(0) / number(run, "time.total.wall_seconds");
  CHECK(number(run, "heap.average_live_bytes") == Approx(20e6 * share_held).epsilon(0.05));
}

TEST_CASE("overlapping children add up, in heap, RSS and tasks") {
  const Json run = record_course("overlapping")["run"];
  check_peak(run["heap"], 60e6, 1e6);
  CHECK(number(run, "memory.max_rss_bytes") >= 60e6);
  CHECK(number(run, "memory.largest_process_rss_bytes") < 30e6);
  CHECK(number(run, "tasks.peak_count") == 4);
}

TEST_CASE("a brief child adds to the RSS that its parent held at the time") {
  CHECK(number(record_course("brief_child"), "run.memory.max_rss_bytes") >= (200 << 20) + 40e6);
}

TEST_CASE("memory that is touched after a wait is not resident during it") {
  const std::string call = GENERATE("read", "poll");
  CHECK(number(record({program("turns"), call}), "run.memory.max_rss_bytes") == Approx(35e6).epsilon(0.2));
}

TEST_CASE("a child ends at the signal that killed it, however late it is waited for") {
  const std::string death = GENERATE("abort", "kill");
  const Json run = record({program("turns"), death})["run"];
  CHECK(number(run, "heap.max_live_bytes") == 30e6);
  CHECK(number(run, "memory.max_rss_bytes") < 45e6);
  CHECK(number(run, "tasks.peak_count") == 2);
}

TEST_CASE("a child that outlives its signal ends when the wait for it does") {
  CHECK(number(record({program("turns"), "deaf"}), "processes.1.time.total.wall_seconds") >= 0.2);
}

TEST_CASE("a tree's stated error allows for a crash long before its wait") {
  const Json heap = at(record({program("turns"), "crash"}), "run.heap");
  // At worst, all three children seem to overlap.
  check_peak(heap, 30e6, 60e6);
}

TEST_CASE("RSS that only a wait reported is not split by an older sample's parts") {
  const Json memory = Recording({program("turns"), "crash"}).json({"memory"});
  CHECK(number(memory, "max_rss_bytes") > 30e6);
  REQUIRE(!memory["timeline"].empty());
  for (const Json& point : memory["timeline"])
    CHECK((point["other_bytes"].is_null() || number(point, "other_bytes") < 10e6));
}

TEST_CASE("a launcher's CPUs give way to its program's") {
  CHECK(at(record({"taskset", "-c", std::to_string(sched_getcpu()), "true"}), "run.tasks.cpu_count") == 1);
}

TEST_CASE("inherited blocks pass to the fork that outlives their owner") {
  const Recording recording({program("courses"), "daemon_heir"});
  wait_until("the daemon ends", [&] { return recording.json()["processes"][2]["end"]["kind"] == "exited"; });
  CHECK(number(recording.json(), "run.heap.max_live_bytes") == 40e6);
  CHECK(number(recording.json({"--process", "2"}), "run.heap.inherited_bytes") == 30e6);
}

TEST_CASE("inherited blocks count once, whether or not the parent keeps them") {
  const std::string fate = GENERATE("keep", "free", "replace", "swap");
  const std::string fork_count = GENERATE("1", "3");
  CAPTURE(fate, fork_count);
  const Recording recording({program("inheritance"), fate, fork_count});
  const Json heap = recording.json()["run"]["heap"];
  const double truth = std::stod(recording.outcome.out);
  check_peak(heap, truth, 0.4 * truth);
  // No trace tells a swap from a block that came and went.
  if (fate != "swap") CHECK(number(heap, "max_live_bytes") == Approx(truth).epsilon(0.1));
}

TEST_CASE("a tree's true peak is within the stated error, in whatever order its forks free their blocks") {
  const int seed = GENERATE(range(1, 19));
  CAPTURE(seed);
  const Recording recording({program("fork_tree"), std::to_string(seed)});
  const std::vector<double> truths = printed_numbers(recording);
  const double largest_peak = truths.at(1);
  const double sum_of_peaks = truths.at(2);
  const Json heap = recording.json()["run"]["heap"];
  // Each process's own peak is exact, which alone confines the tree's to this range.
  check_peak(heap, truths.at(0), sum_of_peaks - largest_peak);
  CHECK(number(heap, "max_live_bytes") >= largest_peak);
  CHECK(number(heap, "max_live_bytes") <= sum_of_peaks);
}

TEST_CASE("a tree's stated error allows for moves that no sample shows") {
  const std::string move = GENERATE("dip", "rise", "killed_rise");
  const std::string bytes = GENERATE("40", "500", "50000");
  CAPTURE(move, bytes);
  const Recording recording({program("unsampled_moves"), move, bytes});
  const double truth = printed_numbers(recording).at(0);
  const Json heap = recording.json()["run"]["heap"];
  // A move that is too small for a sample is known only to be below the threshold for one.
  check_peak(heap, truth, 64 * 1024);
  CHECK(std::abs(number(heap, "max_live_bytes") - truth) <= std::stod(bytes));
}

TEST_CASE("a running program never shows torn figures") {
  const Scratch scratch;
  Background swapping({program("courses"), "swapping"}, preloaded(scratch / "trace"));
  swapping.wait_for_output("ready");
  double allocated = 0;
  for (int reading = 0; reading < 25; reading++) {
    const Json report = statreport_json({"--json", scratch / "trace"});
    const Json& heap = report["run"]["heap"];
    CHECK(at(report, "processes.0.end.kind") == "running");
    CHECK(report["run"]["notes"] == Json::array());
    CHECK(number(heap, "allocated_bytes") >= std::exchange(allocated, number(heap, "allocated_bytes")));
    CHECK(heap["free_count"] <= heap["allocation_count"]);
    CHECK(number(heap, "allocation_count") - number(heap, "free_count") < 2000);
    CHECK(heap["end_live_bytes"] <= heap["max_live_bytes"]);
    CHECK(number(heap, "max_live_bytes") <= 700'000 + number(heap, "max_live_error_bytes"));
    CHECK(number(heap, "max_live_error_bytes") <= 700'000);
    check_phases_add_up(report);
  }
}

TEST_CASE("processes that come and go during a reading are not reported lost") {
  const Scratch scratch;
  const Background shell({"sh", "-c", "echo ready; while /bin/true | cat; do sleep 0.01; done"},
                         preloaded(scratch / "trace"));
  shell.wait_for_output("ready");
  for (int reading = 0; reading < 20; reading++) {
    CHECK(statreport_json({"sizes", "--json", scratch / "trace"})["notes"] == Json::array());
  }
}

TEST_CASE("a wait that has not ended counts up to now, even after the main thread has left") {
  const Scratch scratch;
  const Background stuck({program("courses"), "stuck"}, preloaded(scratch / "trace"));
  stuck.wait_for_output("ready");
  Json report;
  wait_until("the wait grows", [&] {
    report = statreport_json({"--json", scratch / "trace"});
    return number(report, "run.sync.mutex.wait_seconds") > 0.2;
  });
  CHECK(at(report, "processes.0.end.kind") == "running");
  CHECK(at(statreport_json({"locks", "--json", scratch / "trace"}), "locks.0.name") == "busy_lock");
  CHECK(number(statreport_json({"memory", "--json", scratch / "trace"})["timeline"].back(), "at_seconds") >
        0.2);
  CHECK(contains(statreport({scratch / "trace"}).out, "in waits that did not get the lock"));
}

TEST_CASE("a wait in a signal handler is no part of the wait that it interrupted") {
  const Json waiter = at(record_course("nested_wait"), "processes.0.threads.1");
  const double handler_seconds = number(waiter, "sync.futex.wait_seconds");
  CHECK(handler_seconds >= 0.2);
  CHECK(handler_seconds + number(waiter, "sync.mutex.wait_seconds") <=
        number(waiter, "end_seconds") - number(waiter, "start_seconds"));
}

TEST_CASE("each bottleneck gets its own verdict") {
  const auto [course, code] = GENERATE(table<std::string, std::string>({{"locking", "lock_contention"},
                                                                        {"futex_locking", "lock_contention"},
                                                                        {"allocating", "allocator_bound"},
                                                                        {"starving", "cpu_starved"}}));
  CAPTURE(course);
  CHECK(at(record_course(course), "run.verdict.code") == code);
}

TEST_CASE("a healthy program with an idle worker gets no verdict") {
  const Json run = record_course("healthy")["run"];
  CHECK(run["verdict"].is_null());
  CHECK(number(run, "sync.condition.wait_seconds") > 0.1);
  CHECK(at(run, "sync.condition.contended_count").is_null());
}

TEST_CASE("a pool that sleeps on a futex is not taken for a lock") {
  const Recording recording({program("courses"), "futex_pool"});
  CHECK(at(recording.json(), "run.verdict").is_null());
  const Json locks = recording.json({"locks"});
  CHECK(locks["locks"].empty());
  CHECK(at(locks, "idle_waits.0.name") == "jobs_posted");
}

TEST_CASE("one thread is short of a CPU only if that lasts") {
  const auto [cpu, queued, wall, starved] = GENERATE(table<double, double, double, bool>(
      {{0.3, 0.7, 1, false}, {2, 2, 4, false}, {0.5, 2, 30, false}, {2, 4, 6, false}, {2, 8, 10, true}}));
  Account account;
  account.figures[Figure::peak_task_count] = 1;
  account.figures[Figure::cpu_count] = 2;
  account.figures[Figure::total_cpu_seconds] = cpu;
  account.figures[Figure::run_queue_seconds] = queued;
  account.figures[Figure::total_wall_seconds] = wall;
  judge(account, {});
  CHECK(account.verdict.has_value() == starved);
}

TEST_CASE("advice says why RSS is far above the heap") {
  CHECK(at(record_course("retaining"), "run.advice.code") == "memory_retained");
  CHECK(contains(at(record_course("padded"), "run.advice.message").get<std::string>(), "padding"));
  CHECK(at(record_course("map_arena"), "run.advice.code") == "memory_mapped");
  CHECK(at(record_course("tidy"), "run.advice").is_null());
}

TEST_CASE("a heap that is freed on the way out is still live in the breakdown") {
  const Json alone = record_course("tidy");
  const Json in_tree = record({"sh", "-c", "\"$0\" tidy; exit 0", program("courses")});
  for (const Json& report : {alone, in_tree}) CHECK(number(report, "run.memory.breakdown.live_bytes") > 30e6);
}

TEST_CASE("a pid that is used again is a new process") {
  using enum format::ChildEvent;
  Trace trace;
  trace.images = {made_up_image(1, 10, 1, 100, {"make"}), made_up_image(2, 11, 2, 210, {"cc"}),
                  made_up_image(3, 11, 9, 410, {"ld"}), made_up_image(4, 11, 9, 420, {"ld.gold"})};
  trace.images[0].children = {made_up_child(spawned, 11, 200, {"cc"}), made_up_child(reaped, 11, 300),
                              made_up_child(spawned, 11, 400, {"ld"}), made_up_child(reaped, 11, 500),
                              made_up_child(reaped, 11, 600),          made_up_child(reaped, 12, 700)};
  const std::vector<Descent> lineage = trace_lineage(trace);
  REQUIRE(lineage.size() == 4);
  CHECK(lineage[1].wait->end_ns == 300);
  CHECK(!lineage[2].predecessor);
  CHECK(lineage[3].predecessor == 2U);
  CHECK(lineage[3].parent == 0U);
  CHECK(lineage[3].wait->end_ns == 500);
}

TEST_CASE("a script's interpreter is the image that was asked for, and a static launcher's target is not") {
  const auto [loaded, entry_count] =
      GENERATE(table<Arguments, size_t>({{{"/bin/sh", "/usr/bin/tool", "job"}, 2}, {{"job"}, 3}}));
  Trace trace;
  trace.images = {made_up_image(1, 10, 1, 100, {"make"}), made_up_image(2, 11, 2, 300, loaded)};
  trace.images[0].children = {made_up_child(format::ChildEvent::spawned, 11, 200, {"tool", "job"})};
  const std::vector<Descent> lineage = trace_lineage(trace);
  REQUIRE(lineage.size() == entry_count);
  CHECK(lineage.back().image == &trace.images[1]);
  CHECK(lineage.back().parent == 0U);
}

}  // namespace libstat::test
