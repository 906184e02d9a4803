// Heap figures against the ledgers that the programs keep themselves, on every allocator.
#include <csignal>

#include "tests/support/sites.h"

namespace libstat::test {
namespace {

const std::map<std::string, std::string> kAllocatorLibraries = {{"mimalloc", "libmimalloc.so"},
                                                                {"jemalloc", "libjemalloc.so.2"},
                                                                {"tcmalloc", "libtcmalloc_minimal.so.4"}};

Options on_allocator(const std::string& name, const std::string& stacks = "auto") {
  const std::string library = name == "glibc" ? "" : ":" + kAllocatorLibraries.at(name);
  return {.env = {{"LD_PRELOAD", shim_path() + library}, {"LIBSTAT_STACKS", stacks}}};
}

// What a run has over a baseline, which holds what the runtime libraries allocate for themselves.
struct HeapDifference {
  Json report;
  Json baseline;

  double operator[](const std::string& key) const {
    const std::string base_key = key == "max_live_bytes" ? "end_live_bytes" : key;
    return number(report, "run.heap." + key) - number(baseline, "run.heap." + base_key);
  }
};

// A scenario that the program does not know makes no calls.
void check_against_ledger(const Arguments& command, const std::string& scenario,
                          const Options& options = {}) {
  const Recording recording(command + Arguments{scenario}, options);
  INFO(command.back() << " " << scenario << ": " << recording.outcome.out << recording.outcome.err);
  REQUIRE(recording.outcome.status == 0);
  const Json ledger = Json::parse(recording.outcome.out);
  REQUIRE(ledger["allocation_count"] > 0);
  const HeapDifference added{recording.json(), record(command + Arguments{"nothing"}, options)};

  for (const char* key :
       {"allocated_bytes", "allocation_count", "free_count", "copied_bytes", "end_live_bytes"}) {
    INFO(key);
    CHECK(added[key] == number(ledger, key));
  }
  if (number(added.report, "run.heap.max_live_bytes") > number(added.baseline, "run.heap.max_live_bytes"))
    CHECK(added["max_live_bytes"] == number(ledger, "max_live_bytes"));
  else
    CHECK(added["max_live_bytes"] >= number(ledger, "max_live_bytes"));
  CHECK(added["small.call_count"] + added["large.call_count"] == number(ledger, "call_count"));
  CHECK(added["large.call_count"] == number(ledger, "large_call_count"));
  CHECK(added["large.max_live_bytes"] == number(ledger, "large_max_live_bytes"));
  CHECK(number(added.report, "run.heap.max_live_error_bytes") == 0);
  CHECK_FALSE(has_note(added.report["run"], "heap_not_observed"));
  // Slop has no true value if the allocator contradicts itself.
  if (ledger["unsteady_count"] > 0) return;
  CHECK(number(added.report, "run.heap.max_slop_bytes") >= number(ledger, "slop_at_peak_bytes"));
  CHECK(added["max_slop_bytes"] <= number(ledger, "highest_slop_bytes"));
}

void check_counted(const Recording& recording) {
  REQUIRE(recording.outcome.status == 0);
  const Json report = recording.json();
  const double true_bytes = number(Json::parse(recording.outcome.out), "allocated_bytes");
  // The loader and the C++ runtime allocate a little for themselves.
  CHECK(number(report, "run.heap.allocated_bytes") >= true_bytes);
  CHECK(number(report, "run.heap.allocated_bytes") < true_bytes + 200'000);
  CHECK_FALSE(has_note(report["run"], "heap_not_observed"));
}

}  // namespace

TEST_CASE("a program that never allocates shows none of the shim's own memory") {
  const std::string stacks = GENERATE("auto", "all", "off", "4096");
  CAPTURE(stacks);
  const Json report = record({program("heap_calls"), "nothing"}, on_allocator("glibc", stacks));
  for (const char* key : {"allocated_bytes", "allocation_count", "free_count", "max_live_bytes"})
    CHECK(number(at(report, "run.heap"), key) == 0);
}

TEST_CASE("every C entry point is counted to the byte") {
  const std::string allocator = GENERATE("glibc", "mimalloc", "jemalloc", "tcmalloc");
  CAPTURE(allocator);
  for (const std::string entry : {"malloc", "calloc", "realloc", "reallocarray", "posix_memalign",
                                  "aligned_alloc", "memalign", "valloc", "pvalloc", "strndup"}) {
    if (entry == "pvalloc" && allocator == "jemalloc") continue;  // which has none
    check_against_ledger({program("heap_calls")}, entry, on_allocator(allocator));
  }
}

TEST_CASE("resizes, failures, spikes and slop are counted to the byte") {
  const std::string allocator = GENERATE("glibc", "mimalloc", "jemalloc", "tcmalloc");
  CAPTURE(allocator);
  for (const char* scenario :
       {"resizes", "growth", "failures", "spike", "small_spikes", "slop", "mixed", "tiny", "large_runs"})
    check_against_ledger({program("heap_calls")}, scenario, on_allocator(allocator));
}

TEST_CASE("sizes and totals past 32 bits are exact") {
  check_against_ledger({program("heap_calls")}, "over_four_gibibytes");
}

TEST_CASE("taking stacks changes no count") {
  const std::string stacks = GENERATE("all", "off", "4096");
  const std::string allocator = GENERATE("glibc", "mimalloc");
  CAPTURE(stacks, allocator);
  for (const char* scenario : {"mixed", "failures", "slop", "tiny", "large_runs"})
    check_against_ledger({program("heap_calls")}, scenario, on_allocator(allocator, stacks));
  check_against_ledger({program("new_calls")}, "aligned_array", on_allocator(allocator, stacks));
}

TEST_CASE("an aarch64 build gives the known answers on every allocator, under qemu-user", "[heavy]") {
  const Scratch build;
  const std::string heap_calls = build / "tests/programs/heap_calls";
  const std::string new_calls = build / "tests/programs/new_calls";
  output_of({"make", "-j2", "-C", source_path(""), "BUILD=" + build.path(), "CC=aarch64-linux-gnu-gcc",
             "CXX=aarch64-linux-gnu-g++", build / "libstat.so", heap_calls, new_calls},
            {.env = {{"MAKEFLAGS", ""}}});
  for (const std::string allocator :
       {"", "libmimalloc.so.2", "libjemalloc.so.2", "libtcmalloc_minimal.so.4"}) {
    CAPTURE(allocator);
    const Arguments emulator = {source_path("tests/libc/aarch64.sh"), build / "libstat.so " + allocator};
    const Options guest_only{.env = {{"LD_PRELOAD", ""}}};
    for (const char* scenario : {"mixed", "failures", "slop"})
      check_against_ledger(emulator + Arguments{heap_calls}, scenario, guest_only);
    for (const char* scenario : {"single", "aligned_array"})
      check_against_ledger(emulator + Arguments{new_calls}, scenario, guest_only);
  }
}

TEST_CASE("glibc's tunables change no count") {
  const std::string tunable =
      GENERATE("tcache_count=0", "mmap_threshold=64", "mmap_max=0", "perturb=85", "hugetlb=1");
  CAPTURE(tunable);
  for (const char* scenario : {"mixed", "large_runs"})
    check_against_ledger({program("heap_calls")}, scenario,
                         {.env = {{"GLIBC_TUNABLES", "glibc.malloc." + tunable}}});
}

TEST_CASE("a program at a fixed address is not taken for one with its own malloc") {
  check_against_ledger({program("heap_calls_fixed_address")}, "mixed");
}

TEST_CASE("two copies of the shim count each call once") {
  const Scratch scratch;
  std::filesystem::copy_file(shim_path(), scratch / "libstat.so");
  const Options options{.env = {{"LD_PRELOAD", shim_path() + ":" + scratch / "libstat.so"}}};
  check_against_ledger({program("heap_calls")}, "mixed", options);
  check_against_ledger({program("new_calls")}, "array", options);
}

TEST_CASE("a hook that is called by a signal handler, or by a clone with our storage, changes no count") {
  const std::string caller = GENERATE("handler", "clone");
  const std::string allocator = GENERATE("glibc", "mimalloc");
  CAPTURE(caller, allocator);
  const Json heap =
      at(record({program("interruptions"), caller}, on_allocator(allocator)), "processes.0.heap");
  CHECK(heap["allocation_count"] == 10'000'001);
  CHECK(heap["end_live_bytes"] == 50'000'000);
  CHECK(heap["max_live_bytes"] == 52'000'000);
}

TEST_CASE("the heap calls of a signal handler that interrupts the shim are counted") {
  const std::string stacks = GENERATE("auto", "all");
  const std::string allocator = GENERATE("glibc", "mimalloc");
  CAPTURE(stacks, allocator);
  const HeapDifference added{record({program("handler_calls"), "3001"}, on_allocator(allocator, stacks)),
                             record({program("handler_calls"), "1"}, on_allocator(allocator, stacks))};
  CHECK(added["allocation_count"] == 4 * 3000);
  CHECK(added["allocated_bytes"] == 204'100 * 3000);
  CHECK(added["free_count"] == 3 * 3000);
  CHECK(added["end_live_bytes"] == 100 * 3000);
  CHECK(added["max_live_bytes"] == 100 * 3000 + 201'000 - 3000);
  CHECK(at(added.report, "run.notes").empty());
}

TEST_CASE("a large block that shrinks and grows fast is seen at the peak, with its site") {
  const Recording recording({program("pulsing_block")});
  CHECK(number(recording.json(), "run.heap.max_live_bytes") == 5'050'000);
  CHECK(number(recording.json(), "run.heap.large.max_live_bytes") == 5'050'000);
  CHECK(by_function(recording.json({"sites"}), "live_at_peak_bytes")["pulse"] == 5'050'000);
}

TEST_CASE("glibc's debugging malloc stays in use") {
  const Options options{
      .env = {{"LD_PRELOAD", shim_path() + ":libc_malloc_debug.so.0"}, {"MALLOC_CHECK_", "3"}}};
  const Recording recording({program("own_operator_new")}, options);
  CHECK(at(recording.json(), "processes.0.allocator") == "libc_malloc_debug.so.0");
  CHECK(number(recording.json(), "run.heap.max_live_bytes") >= 30e6);
}

TEST_CASE("SIGKILL loses no count") {
  const std::string scenario = GENERATE("malloc", "spike", "small_spikes", "mixed", "large_runs");
  const Recording recording({program("heap_calls"), scenario, "kill"});
  REQUIRE(recording.outcome.status == 128 + SIGKILL);
  const Json ledger = Json::parse(recording.outcome.out);
  const Json heap = at(recording.json(), "run.heap");
  for (const char* key : {"allocated_bytes", "allocation_count", "free_count", "copied_bytes",
                          "end_live_bytes", "max_live_bytes"}) {
    CAPTURE(scenario, key);
    CHECK(heap[key] == ledger[key]);
  }
}

TEST_CASE("large blocks have their own calls and peak") {
  const Json heap = at(record({program("heap_calls"), "spike"}), "run.heap");
  CHECK(number(heap, "small.call_count") == 200'000);
  CHECK(number(heap, "large.call_count") == 2);
  CHECK(number(heap, "large.max_live_bytes") == 50'000'000);
}

TEST_CASE("slow calls after a rapid run of large ones show in the average residency") {
  const Recording recording({program("large_run"), "then_slowly", "100000"});
  const Json truth = Json::parse(recording.outcome.out);
  const Json report = recording.json();
  const double total_seconds = number(report, "run.time.total.wall_seconds");
  const double held_share = number(report, "run.heap.average_live_bytes") / 200'000;
  CHECK(held_share >= number(truth, "held_seconds") / total_seconds - 0.05);
  CHECK(held_share <= 1 - number(truth, "empty_seconds") / total_seconds + 0.05);
}

TEST_CASE("large blocks that pass rapidly between threads are counted exactly") {
  const std::string allocator = GENERATE("glibc", "mimalloc", "jemalloc");
  CAPTURE(allocator);
  const HeapDifference added{
      record({program("large_run"), "between_threads", "40000"}, on_allocator(allocator)),
      record({program("large_run"), "between_threads", "0"}, on_allocator(allocator))};
  CHECK(added["allocated_bytes"] == 8e9);
  CHECK(added["large.call_count"] == 2 * 40'000 - 8);
  CHECK(added["end_live_bytes"] == 1.6e6);
  CHECK(added["large.max_live_bytes"] >= 1.8e6);
  CHECK(added["large.max_live_bytes"] <= 2.4e6);
}

TEST_CASE("every form of operator new and delete counts once, with the size that was asked for") {
  const std::string allocator = GENERATE("glibc", "mimalloc", "jemalloc", "tcmalloc");
  CAPTURE(allocator);
  for (const char* scenario : {"single", "array", "aligned_single", "aligned_array", "every_alignment"})
    check_against_ledger({program("new_calls")}, scenario, on_allocator(allocator));
  check_against_ledger({program("new_calls_bound_now")}, "aligned_array", on_allocator(allocator));
}

TEST_CASE("operator new counts once in a C++ plugin of a C program") {
  const std::string allocator = GENERATE("glibc", "mimalloc", "jemalloc");
  CAPTURE(allocator);
  const Arguments host = {program("plugin_host"), "local", program("new_calls.so")};
  const Recording recording(host + Arguments{"array"}, on_allocator(allocator));
  const Json ledger = Json::parse(recording.outcome.out);
  const HeapDifference added{recording.json(), record(host + Arguments{"nothing"}, on_allocator(allocator))};
  CHECK(added["allocation_count"] == number(ledger, "allocation_count"));
  CHECK(added["free_count"] == number(ledger, "free_count"));
  // A C++ runtime that arrives late asks malloc for 1 byte in place of none.
  CHECK(added["allocated_bytes"] == Approx(number(ledger, "allocated_bytes")).epsilon(0).margin(8));
}

TEST_CASE("operator new from a second allocator is noted, and counted once one allocator is chosen") {
  CHECK(has_note(record({program("second_allocator")})["run"], "heap_not_observed"));
  const std::string allocator = GENERATE("mimalloc", "jemalloc");
  const Json report = record({program("second_allocator")}, on_allocator(allocator));
  CHECK(number(report, "run.heap.large.max_live_bytes") == 10e6);
  CHECK_FALSE(has_note(report["run"], "heap_not_observed"));
}

TEST_CASE("a program's own operator new, and a call before the allocator's constructor, leave slop exact") {
  const std::string allocator = GENERATE("glibc", "mimalloc", "jemalloc", "tcmalloc");
  CAPTURE(allocator);
  const Recording recording({program("own_operator_new")}, on_allocator(allocator));
  REQUIRE(recording.outcome.status == 0);
  // The C++ runtime keeps one block of its own.
  CHECK(number(recording.json(), "run.heap.max_slop_bytes") ==
        Approx(std::stod(recording.outcome.out)).epsilon(0).margin(10000));
}

TEST_CASE("a linked allocator's own interface is counted to the byte") {
  for (const char* scenario : {"calls", "in_place"})
    check_against_ledger({program("jemalloc_calls")}, scenario);
  for (const char* scenario : {"calls", "aligned", "resizes", "heaps"})
    check_against_ledger({program("mimalloc_calls")}, scenario);
  check_against_ledger({program("tcmalloc_calls")}, "calls");
}

TEST_CASE("blocks that go with their mimalloc heap are not reported live") {
  const HeapDifference added{record({program("mimalloc_calls"), "destroyed_heap"}),
                             record({program("mimalloc_calls"), "nothing"})};
  CHECK(added["allocation_count"] > 0);
  CHECK(added["free_count"] == added["allocation_count"]);
  CHECK(added["end_live_bytes"] == 0);
}

TEST_CASE("a large block is not taken for a small one that went unseen from its address") {
  const HeapDifference added{record({program("jemalloc_calls"), "large_after_reset"}),
                             record({program("jemalloc_calls"), "reset"})};
  CHECK(added["end_live_bytes"] == 0);
  CHECK(added["large.call_count"] == 40);
  CHECK(has_note(added.report["run"], "heap_not_observed"));
}

TEST_CASE("only a jemalloc control that drops an arena's blocks gets a note") {
  const auto is_noted = [](const char* scenario) {
    return has_note(record({program("jemalloc_calls"), scenario})["run"], "heap_not_observed");
  };
  CHECK(is_noted("arena.0.reset"));
  CHECK(is_noted("arena.0.destroy"));
  CHECK_FALSE(is_noted("arena.0.purge"));
  CHECK_FALSE(is_noted("refused_reset"));
}

TEST_CASE("an allocator that checks new against delete sees them paired") {
  const Options options{.env = {{"LD_PRELOAD", shim_path() + ":libtcmalloc_minimal_debug.so.4"}}};
  for (const char* scenario : {"single", "array", "aligned_array"}) {
    const Recording recording({program("new_calls"), scenario}, options);
    REQUIRE(recording.outcome.status == 0);
    const HeapDifference added{recording.json(), record({program("new_calls"), "nothing"}, options)};
    const Json ledger = Json::parse(recording.outcome.out);
    CHECK(added["free_count"] == number(ledger, "free_count"));
    // If nothing was freed, the allocator makes its queue of freed blocks at exit, where that is counted.
    CHECK(added["allocation_count"] == Approx(number(ledger, "allocation_count")).epsilon(0).margin(1));
  }
}

TEST_CASE("the allocator is named") {
  const std::string allocator = GENERATE("glibc", "mimalloc", "jemalloc", "tcmalloc");
  const Json report = record({program("heap_calls"), "malloc"}, on_allocator(allocator));
  CHECK(contains(at(report, "processes.0.allocator").get<std::string>(), allocator));
}

TEST_CASE("an allocator preloaded ahead of the shim is counted") {
  for (const auto& [name, library] : kAllocatorLibraries) {
    for (const Arguments& command :
         {Arguments{program("heap_calls"), "malloc"}, {program("new_calls"), "array"}}) {
      CAPTURE(name, command);
      check_counted(Recording(command, {.env = {{"LD_PRELOAD", library + ":" + shim_path()}}}));
    }
  }
}

TEST_CASE("a plugin that binds straight to libc is counted, and one with a libc of its own is noted") {
  check_counted(Recording({program("plugin_host"), "deepbind", program("new_calls.so"), "array"}));
  CHECK(has_note(record({program("plugin_host"), "namespace", program("new_calls.so"), "array"})["run"],
                 "heap_not_observed"));
}

TEST_CASE(
    "with four threads that free each other's blocks, totals are exact and the peak is within its bound") {
  const auto [scenario, peak_bytes] =
      GENERATE(table<std::string, double>({{"together", 40e6}, {"in_turn", 10e6}, {"freed_at_exit", 40e6}}));
  const std::string allocator = GENERATE("glibc", "mimalloc", "jemalloc");
  CAPTURE(scenario, allocator);
  const HeapDifference added{record({program("heap_threads"), scenario, "10000"}, on_allocator(allocator)),
                             record({program("heap_threads"), scenario, "0"}, on_allocator(allocator))};
  CHECK(added["allocated_bytes"] == 40e6);
  CHECK(added["allocation_count"] == 40'000);
  CHECK(added["free_count"] == 40'000);
  CHECK(added["end_live_bytes"] == 0);
  const double error_bytes = number(added.report, "run.heap.max_live_error_bytes");
  CHECK(error_bytes < 400'000);
  CHECK(std::abs(added["max_live_bytes"] - peak_bytes) <= error_bytes);
  CHECK(number(added.report, "run.tasks.count") == 5);
  CHECK(number(added.report, "run.tasks.peak_count") == 5);
  const Json& threads = at(added.report, "processes.0.threads");
  CHECK(std::count_if(threads.begin(), threads.end(),
                      [](const Json& thread) { return at(thread, "heap.allocated_bytes") == 10e6; }) == 4);
}

TEST_CASE("an address that comes back on another thread is not confused with its last use") {
  const std::string stacks = GENERATE("auto", "all");
  Options options = on_allocator("glibc", stacks);
  options.env["GLIBC_TUNABLES"] = "glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1";
  const HeapDifference added{record({program("heap_threads"), "racing", "50000"}, options),
                             record({program("heap_threads"), "racing", "0"}, options)};
  CHECK(added["allocated_bytes"] == 200e6);
  CHECK(added["free_count"] == 200'000);
  CHECK(added["end_live_bytes"] == 0);
}

namespace {

void check_short_threads(int thread_count) {
  const std::string count = std::to_string(thread_count);
  const Recording recording({program("heap_threads"), "brief", "3", count});
  const HeapDifference added{recording.json(), record({program("heap_threads"), "brief", "0", "1"})};
  CHECK(added["allocated_bytes"] == 3000.0 * thread_count);
  CHECK(added["free_count"] == 3 * thread_count);
  CHECK(number(added.report, "run.tasks.count") == thread_count + 1);
  CHECK(number(added.report, "run.tasks.peak_count") == 2);
  CHECK(std::filesystem::file_size(recording.trace) < 4'000'000);
}

}  // namespace

TEST_CASE("5,000 short threads give exact totals") {
  check_short_threads(5000);
}

TEST_CASE("100,000 short threads give exact totals", "[heavy]") {
  check_short_threads(100'000);
}

TEST_CASE("300 million allocations make a trace under 1 MB", "[heavy]") {
  const Recording recording({program("allocation_loop"), "300000000"});
  CHECK(number(recording.json(), "run.heap.allocation_count") == 300e6);
  CHECK(std::filesystem::file_size(recording.trace) < 1'000'000);
}

TEST_CASE("each part of RSS is found within a tenth") {
  const std::string ending = GENERATE("keep", "release", "resize");
  const Json memory = at(record({program("resident_parts"), ending}), "run.memory");
  CAPTURE(ending, memory);
  CHECK(number(memory, "breakdown.live_bytes") == Approx(20e6).epsilon(0.1));
  CHECK(number(memory, "breakdown.retained_bytes") == Approx(60e6).epsilon(0.1));
  CHECK(number(memory, "breakdown.mapped_bytes") == Approx(32e6).epsilon(0.1));
  CHECK(number(memory, "untouched_bytes") == Approx(500e6).epsilon(0.1));
  // "other" is what the rest leave, so it stays out of the sum, which is held to the kernel's own peak.
  double sum_bytes = 0;
  for (const std::string part : {"live", "slop", "retained", "mapped", "file", "profiler"})
    sum_bytes += number(memory, "breakdown." + part + "_bytes");
  CHECK(sum_bytes == Approx(number(memory, "max_rss_bytes")).epsilon(0.05));
  // The shadow memory of 80 MB takes 2.5 MB, and libc's code is most of the files.
  CHECK(number(memory, "breakdown.profiler_bytes") == Approx(3.5e6).margin(1e6));
  CHECK(number(memory, "breakdown.file_bytes") == Approx(1.5e6).margin(1e6));
}

TEST_CASE("memory goes to its own part of RSS, however it became resident") {
  const auto [kind, part] = GENERATE(table<std::string, std::string>({{"shared", "mapped"},
                                                                      {"sbrk", "mapped"},
                                                                      {"syscall", "mapped"},
                                                                      {"given-back", "mapped"},
                                                                      {"reserved", "mapped"},
                                                                      {"beside-read-mapping", "mapped"},
                                                                      {"beside-read-block", "live"},
                                                                      {"inherited", "live"}}));
  const Json report = record({program("resident_kinds"), kind});
  const Json& breakdown = at(report["processes"].back(), "memory.breakdown");
  CAPTURE(kind, breakdown);
  CHECK(number(breakdown, part + "_bytes") == Approx(32 << 20).epsilon(0.1));
  CHECK(number(breakdown, "retained_bytes") < 3 << 20);
  CHECK(std::abs(number(breakdown, "other_bytes")) < 3 << 20);
}

}  // namespace libstat::test
