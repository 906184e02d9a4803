// What a container changes: namespaces, an overlay as the root, cgroups, and a thinner /proc.
#include <csignal>

#include "tests/support/small_disk.h"

namespace libstat::test {
namespace {

const Arguments kShiftedClocks = {"unshare", "-UrT", "--monotonic=86400", "--boottime=172800", "--fork"};
constexpr double kFarBelowTheShiftSeconds = 600;

// Runs a script as on_small_disk() does, with $REPORT for statreport, and parses what it prints.
Json json_from(const std::string& script) {
  const Outcome outcome = on_small_disk(Scratch(), "size=16m", "REPORT=" + statreport_path() + "\n" + script);
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  return Json::parse(outcome.out);
}

// The trace is read after `cgroups`, a script, has been undone. /proc/PID/cgroup gets `membership`.
Json report_in_cgroups(const std::string& membership, const std::string& cgroups) {
  return json_from("mount -t tmpfs none /sys/fs/cgroup; (cd /sys/fs/cgroup; " + cgroups + ")\n" + "printf '" +
                   membership + "' >membership\n" + R"(
    sh -ec 'mount --bind membership /proc/$$/cgroup
            exec env LD_PRELOAD=$SHIM LIBSTAT_OUTPUT=$DISK/trace.bin sh -c "/bin/true; :"'
    umount /sys/fs/cgroup
    $REPORT --json $DISK/trace.bin)");
}

}  // namespace

TEST_CASE("a time namespace adds nothing to elapsed time") {
  if (!can_mount()) return;
  const Scratch scratch;
  const Arguments launch = {statreport_path(), "run", "-o", scratch / "trace.bin", "--"};
  const Arguments sleep = {"sleep", "0.1"};
  for (const Arguments& command : {launch + kShiftedClocks + sleep, kShiftedClocks + launch + sleep}) {
    output_of(command);
    const Json report = statreport_json({"--json", scratch / "trace.bin"});
    CHECK(number(report, "run.time.total.wall_seconds") >= 0.1);
    CHECK(number(report, "run.time.total.wall_seconds") < kFarBelowTheShiftSeconds);
    CHECK_FALSE(has_note(report["run"], "process_not_observed"));
  }
}

TEST_CASE("a program in other time and pid namespaces is seen to be running") {
  if (!can_mount()) return;
  const Scratch scratch;
  const Background service(
      kShiftedClocks + Arguments{"--pid", "--mount-proc", "env", "LD_PRELOAD=" + shim_path(), "sh", "-c",
                                 "echo ready; sleep 600"},
      {.directory = scratch.path()});
  service.wait_for_output("ready");
  const Json report = statreport_json({"--json", scratch / "trace.bin"});
  CHECK(at(report, "processes.0.pid") == 1);
  CHECK(at(report, "processes.0.end.kind") == "running");
  CHECK(number(report, "run.time.total.wall_seconds") < kFarBelowTheShiftSeconds);
}

TEST_CASE("clocks that another preload fakes change no time") {
  const Scratch scratch;
  output_of({statreport_path(), "run", "-o", scratch / "trace.bin", "--", "sleep", "0.1"},
            {.env = {{"LD_PRELOAD", program("faked_clocks.so")}}});
  const Json report = statreport_json({"--json", scratch / "trace.bin"});
  CHECK(number(report, "run.time.total.wall_seconds") >= 0.1);
  CHECK(number(report, "run.time.total.wall_seconds") < kFarBelowTheShiftSeconds);
}

TEST_CASE("on overlayfs a running program keeps its trace, and an ended one gives way") {
  if (!can_mount()) return;
  const Json kinds = json_from(R"(
    cd $DISK; mkdir lower upper work root; mkfifo ready
    mount -t overlay overlay -o lowerdir=lower,upperdir=upper,workdir=work root
    export LIBSTAT_OUTPUT=$DISK/root/trace.bin
    LD_PRELOAD=$SHIM sh -c 'echo >ready; read line <ready' & read line <ready
    LD_PRELOAD=$SHIM /bin/true
    echo "[$($REPORT --json root/trace.bin),"
    kill -9 $!; wait
    LD_PRELOAD=$SHIM /bin/true
    echo "$($REPORT --json root/trace.bin)]" )");
  CHECK(at(kinds, "0.processes.0.command.0") == "sh");
  CHECK(at(kinds, "0.processes.0.end.kind") == "running");
  CHECK(at(kinds, "1.processes.0.command.0") == "/bin/true");
}

TEST_CASE("the tightest limits of a cgroup and its ancestors are in the trace") {
  if (!can_mount()) return;
  const Json unified = report_in_cgroups("0::/pod/app\\n", R"(mkdir -p pod/app
    echo max >pod/app/memory.max; echo 536870912 >pod/memory.max
    echo 50000 100000 >pod/app/cpu.max; echo max 100000 >pod/cpu.max)");
  // As in Docker, where the container's own group is mounted as the root.
  const Json legacy = report_in_cgroups("4:memory:/docker/1\\n3:cpuset:/\\n2:cpu,cpuacct:/docker/1\\n", R"(
    mkdir memory cpu; echo 536870912 >memory/memory.limit_in_bytes
    echo 100000 >cpu/cpu.cfs_quota_us; echo 100000 >cpu/cpu.cfs_period_us)");
  for (const Json& report : {unified, legacy}) {
    CHECK(number(report, "run.memory.limit_bytes") == 512 << 20);
    CHECK(number(report, "run.tasks.cpu_count") == 1);
    CHECK(number(report["processes"].back(), "memory.limit_bytes") == 512 << 20);
  }
  const Json unlimited = report_in_cgroups("4:memory:/\\n", R"(
    mkdir memory; echo 9223372036854771712 >memory/memory.limit_in_bytes)");
  CHECK(at(unlimited, "run.memory.limit_bytes").is_null());
}

TEST_CASE("a /proc that has only the oldest fields gives no false figure") {
  if (!can_mount()) return;
  const Json report = json_from(R"(
    mount -t tmpfs none /proc; mkdir /proc/self
    printf 'Name:\tspike\nVmSize:\t900000 kB\nVmRSS:\t70000 kB\nThreads:\t1\n' >/proc/self/status
    recorded $PROGRAMS/any_libc heap >/dev/null
    umount -n /proc
    $REPORT --json $DISK/trace.bin)");
  CHECK(number(report, "run.memory.max_rss_bytes") == 70000 << 10);
  CHECK(at(report, "run.tasks.run_queue_seconds").is_null());
  CHECK(at(report, "run.kernel.cpu_migrations").is_null());
  CHECK(at(report, "run.memory.breakdown.file_bytes").is_null());
}

}  // namespace libstat::test
