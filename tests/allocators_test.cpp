// Allocators in other versions, layouts and settings than the usual ones, and those of sanitizers.
#include <dlfcn.h>
#include <gnu/libc-version.h>

#include "reporter/read/trace_file.h"
#include "tests/support/test.h"

namespace libstat::test {

TEST_CASE("a later mimalloc, with its symbols among its code, is counted to the byte") {
  const Recording recording({program("later_mimalloc")},
                            {.env = {{"LD_PRELOAD", shim_path() + ":" + program("later_mimalloc.so")}}});
  REQUIRE(recording.outcome.status == 0);
  const Json run = recording.json()["run"];
  CHECK(number(run, "heap.allocation_count") == 5000);
  CHECK(number(run, "heap.allocated_bytes") == 900'000);
  CHECK(number(run, "heap.end_live_bytes") == 500'000);
  CHECK(number(run, "heap.max_slop_bytes") == std::stod(recording.outcome.out));
  CHECK_FALSE(has_note(run, "heap_not_observed"));
}

TEST_CASE("a glibc whose layout is unchecked is counted through its public interface") {
  // A copy of this glibc that calls itself 2.99.
  Dl_info libc{};
  const char* version = gnu_get_libc_version();
  REQUIRE(dladdr(version, &libc) != 0);
  std::string bytes = read_file(libc.dli_fname);
  const size_t offset = version - static_cast<const char*>(libc.dli_fbase);
  REQUIRE(bytes.substr(offset, 4) == version);
  const Scratch scratch;
  write_file(scratch / "libc.so.6", bytes.replace(offset, 4, "2.99"));

  const std::string scenario = GENERATE("mixed", "slop", "tiny", "resizes");
  CAPTURE(scenario);
  const Recording recording({program("heap_calls"), scenario},
                            {.env = {{"LD_LIBRARY_PATH", scratch.path()}}});
  CHECK(read_trace_file(recording.trace).images.at(0).shadows.at(0).encoding ==
        format::ShadowEncoding::sized);
  const Json ledger = Json::parse(recording.outcome.out);
  const Json heap = at(recording.json(), "run.heap");
  for (const char* key :
       {"allocated_bytes", "allocation_count", "free_count", "copied_bytes", "max_live_bytes"})
    CHECK(heap[key] == ledger[key]);
  CHECK(heap["max_slop_bytes"] >= ledger["slop_at_peak_bytes"]);
  CHECK(heap["max_slop_bytes"] <= ledger["highest_slop_bytes"]);
}

TEST_CASE("a thread's heaps are found whatever size huge pages give them") {
  const std::string setting = GENERATE("0", "1", "2", "0x200000", "12345");
  CAPTURE(setting);
  const Json report =
      record({program("thread_heap")}, {.env = {{"GLIBC_TUNABLES", "glibc.malloc.hugetlb=" + setting}}});
  // Huge pages that the machine has set aside are in no RSS.
  if (number(report, "run.memory.max_rss_bytes") > 40e6)
    CHECK(number(report, "run.memory.breakdown.live_bytes") == Approx(40e6).epsilon(0.05));
  CHECK(number(report, "run.heap.max_live_bytes") == Approx(40e6).epsilon(0.01));
}

TEST_CASE("beside a sanitizer, counts are exact and its report names each caller", "[heavy]") {
  const std::string build =
      GENERATE("g++ -fsanitize=address", "g++ -fsanitize=leak", "g++ -fsanitize=thread",
               "clang++ -fsanitize=address", "clang++ -fsanitize=thread",
               "clang++ -fsanitize=address -shared-libasan "
               "-Wl,-rpath,$(dirname $(clang++ -print-file-name=libclang_rt.asan-$(uname -m).so))");
  CAPTURE(build);
  const Scratch scratch;
  const std::string binary = scratch / "sanitized";
  output_of({"sh", "-c",
             build + " -gdwarf-4 -fno-builtin -I\"$0\" \"$0\"/tests/programs/sanitized.cpp -o \"$1\"",
             source_path(""), binary});

  const Json report = record({binary, "1000"});
  const Json baseline = record({binary, "0"});
  const auto added = [&](const std::string& key) { return number(report, key) - number(baseline, key); };
  CHECK(added("run.heap.allocated_bytes") == 4e6);
  CHECK(added("run.heap.allocation_count") == 4000);
  CHECK(added("run.heap.free_count") == 4000);
  // ThreadSanitizer has a thread of its own, and finds no leaks.
  if (contains(build, "thread")) return;
  CHECK(number(report, "run.tasks.count") == 2);
  CHECK(number(report, "run.tasks.peak_count") == 2);

  // Every block is then a sample, whose address the shim holds.
  const Options options{.env = {{"ASAN_OPTIONS", "allow_addr2line=1"}, {"LIBSTAT_STACKS", "64"}}};
  const Recording leaking({binary, "0", "misuse"}, options);
  INFO(leaking.outcome.err);
  CHECK(leaking.outcome.status == run({binary, "0", "misuse"}, options).status);
  CHECK(contains(leaking.outcome.err, "410 byte(s) leaked in 4 allocation(s)"));
  for (const char* function : {"leak_by_malloc", "leak_by_new", "leak_by_realloc", "leak_by_alignment"})
    CHECK(contains(leaking.outcome.err, function));
}

}  // namespace libstat::test
