"""Each suite prints one table. Its docstring is the table's caption."""

import json
import re
import shutil
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import cases
from measure import ALLOCATORS, Bench, Case

Row = Sequence[str]
Rows = Iterator[Row]
Select = Callable[[Iterable[Case]], list[Case]]


def ratio(times: dict[str, float], peer: str) -> float | None:
    return times[peer] / times["jemalloc" if peer == "jemalloc-prof" else "native"] if peer in times else None


def show_ratio(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}x"


def added_share(times: dict[str, float], peer: str, rival: str) -> str:
    """The time that `peer` adds, over the time that `rival` adds."""
    if peer not in times or times.get(rival, 0) <= times["native"]:
        return "-"
    return f"{(times[peer] - times['native']) / (times[rival] - times['native']):.0%}"


def ratio_table(bench: Bench, chosen: list[Case], peers_of: Callable[[Case], list[str]], rival: str) -> Rows:
    columns = list(dict.fromkeys(peer for case in chosen for peer in peers_of(case)))
    compared = [rival] if rival in columns[1:] else []
    yield ["", "native", *columns, *(f"of {peer}'s" for peer in compared)]
    results = []
    for case in chosen:
        peers = peers_of(case)
        times = bench.race(case, peers + (["jemalloc"] if "jemalloc-prof" in peers else []))
        results.append(times)
        ratios = [show_ratio(ratio(times, peer)) for peer in columns]
        yield [
            case.name,
            f"{times['native']:.3f} s",
            *ratios,
            *(added_share(times, columns[0], peer) for peer in compared),
        ]
    known = [[value for times in results if (value := ratio(times, peer))] for peer in columns]
    if len(results) > 1:
        yield [
            "geometric mean",
            "",
            *(show_ratio(statistics.geometric_mean(v) if v else None) for v in known),
        ]
        yield ["worst", "", *(show_ratio(max(values, default=None)) for values in known)]


def real(bench: Bench, select: Select) -> Rows:
    """Real programs: elapsed time over native. jemalloc's profiler is over plain jemalloc."""
    return ratio_table(bench, select(cases.real_programs(bench)), lambda _: bench.peers, "")


def loops(bench: Bench, select: Select) -> Rows:
    """Small blocks on glibc: elapsed time over native, and libstat's added time as a share of memusage's."""
    peers = [peer for peer in bench.peers if peer != "jemalloc-prof"]
    return ratio_table(bench, select(cases.loops(bench)), lambda _: peers, "memusage")


def locks(bench: Bench, select: Select) -> Rows:
    """Locks: elapsed time over native."""
    return ratio_table(bench, select(cases.locks(bench)), lambda _: ["libstat"], "")


def stacks(bench: Bench, select: Select) -> Rows:
    """Every stack: elapsed time over native, and libstat's added time as a share of heaptrack's."""
    peers = ["libstat-all"] + [peer for peer in bench.peers if peer == "heaptrack"]
    return ratio_table(bench, select(cases.workloads()), lambda _: peers, "heaptrack")


def startup(bench: Bench, select: Select) -> Rows:
    """The cost of each short process, thread or mapping, in time and in trace."""
    yield ["", "native", "libstat adds", "trace"]
    counts = {"spawn": 500, "fork": 1000, "fork+exec": 500, "threads": 10_000, "mmap": 50_000}
    for case in select(cases.loop(bench, kind, kind, count, 65536, 65536) for kind, count in counts.items()):
        each_us = {
            peer: seconds * 1e6 / counts[case.name] for peer, seconds in bench.race(case, ["libstat"]).items()
        }
        bench.run(case, "libstat")
        trace_bytes = bench.trace.stat().st_size // counts[case.name]
        yield [
            case.name,
            f"{each_us['native']:.1f} us",
            f"{each_us['libstat'] - each_us['native']:.1f} us",
            f"{trace_bytes:,} B",
        ]


def slow_calls(bench: Bench, case: Case, peer: str) -> dict[tuple[str, str], int]:
    """Nanoseconds of CPU time, by each call's hook and number."""
    bench.run(case, peer)
    rows = map(str.split, (bench.directory / "slow-calls").read_text().splitlines())
    return {(hook, number): int(nanoseconds) for hook, number, nanoseconds in rows}


def hooks(bench: Bench, select: Select) -> Rows:
    """The most CPU time that libstat adds to one call. The noise is what a second native run seems to add."""
    names = ["malloc", "realloc", "free", "mmap", "mprotect", "munmap", "sleep", "exit"]
    yield ["", *names]
    shapes = ("small-heap", "large-heap", "sparse", "mappings")
    for case in select(Case(shape, [bench.program("longest_hook"), shape]) for shape in shapes):
        native = slow_calls(bench, case, "native")
        for peer, label in (("libstat", case.name), ("native", "  noise")):
            longest = defaultdict(list)
            for _ in range(bench.repeats):
                added = {call: ns - native.get(call, 0) for call, ns in slow_calls(bench, case, peer).items()}
                for name in names:
                    longest[name].append(max([0, *(ns for (hook, _), ns in added.items() if hook == name)]))
            yield [label, *(f"{bench.typical(longest[name]) / 1e3:,.0f} us" for name in names)]


def instructions(bench: Bench, select: Select) -> Rows:
    """Instructions for each allocation and its free, by cachegrind."""
    peers = [peer for peer in bench.peers if peer in ("libstat", "memusage")]
    yield ["", "native", *(f"{peer} adds" for peer in peers)]
    cachegrind = [
        "valgrind",
        "--tool=cachegrind",
        "--cache-sim=no",
        "--trace-children=yes",
        "--cachegrind-out-file=counts",
    ]

    def per_step(case: Case, peer: str) -> float:
        kind, steps, *sizes = cases.ALLOCATION_LOOPS[case.name]
        totals = []
        # The difference between two lengths leaves out start-up.
        for length in (steps // 8, steps // 4):
            bench.run(cases.loop(bench, case.name, kind, length, *sizes), peer, under=cachegrind)
            totals.append(int((bench.directory / "counts").read_text().rsplit("summary:", 1)[1]))
        return (totals[1] - totals[0]) / (steps // 8)

    for case in select(Case(name, []) for name in cases.ALLOCATION_LOOPS):
        native = per_step(case, "native")
        yield [case.name, f"{native:.1f}", *(f"{per_step(case, peer) - native:.1f}" for peer in peers)]


def memory(bench: Bench, select: Select) -> Rows:
    """Peak RSS, what libstat adds to it, and the size of the trace."""
    yield ["", "native", "libstat adds", "allocations", "trace"]
    heap = cases.loop(bench, "300MB-heap", "grow", 300_000_000 // 144)
    many = cases.loop(bench, "300M-calls", "malloc", 300_000_000)
    for case in select([*map(heap.on, ALLOCATORS), *cases.workloads(), many]):
        native_bytes = bench.peak_rss_bytes(case)
        added = bench.peak_rss_bytes(case, "libstat") / native_bytes - 1
        count = bench.report()["heap"]["allocation_count"]
        yield [
            case.name,
            f"{native_bytes / 1e6:.1f} MB",
            f"{added:.1%}",
            f"{count:,}",
            f"{bench.trace.stat().st_size:,} B",
        ]


# With glibc's debug symbols, these name the functions of its allocator.
ALLOCATOR_SYMBOL = re.compile(
    r"(__GI_|__libc_|_)*(int_|sys|mid_)?(malloc|c?free|calloc|realloc|memalign)(?!_usable)|tcache_|unlink_chunk"
    r"|alloc_perturb|checked_request2size|(munmap|mremap)_chunk|systrim|heap_trim|operator (new|delete)"
)


def share_by_perf(bench: Bench, case: Case) -> float:
    """The share of a native run's samples that fall in the allocator, or in a system call that it made."""
    bench.run(case, under=["perf", "record", "-q", "-e", "cpu-clock", "-F", "5000", "-g", "-o", "samples"])
    script = ["perf", "script", "-i", "samples", "-F", "ip,sym,dso"]
    samples = (
        subprocess.check_output(script, cwd=bench.directory, text=True, errors="replace")
        .strip()
        .split("\n\n")
    )
    inside = 0
    for sample in samples:
        # A fault or a system call belongs to the innermost frame outside the kernel.
        frames = (line.split(maxsplit=1) for line in sample.strip().splitlines())
        symbol = next((frame[1] for frame in frames if not frame[0].startswith("ffff")), "")
        from_libc = "/libc.so" in symbol or "/libstdc++" in symbol
        inside += from_libc and bool(ALLOCATOR_SYMBOL.match(symbol) or re.match(r"_*(GI_+)?s?brk\b", symbol))
    return inside / len(samples)


def share(bench: Bench, select: Select) -> Rows:
    """The allocator's share of CPU time. The two agree if within a quarter of perf's, plus 2 points."""
    yield ["", "perf record", "libstat", "agree"]
    others = [
        case for case in cases.real_programs(bench) if case.name in ("xz", "perl", "gawk", "bash", "cppcheck")
    ]
    for case in select([*cases.workloads(), *others, cases.churn(bench, 1), cases.churn(bench, 2)]):
        expected = share_by_perf(bench, case)
        estimates = []
        for _ in range(bench.repeats):
            bench.run(case, "libstat")
            cpu = {phase: clocks["cpu_seconds"] for phase, clocks in bench.report()["time"].items()}
            estimates.append(cpu["allocator"] / (cpu["total"] - cpu["profiler"]))
        estimate = statistics.median(estimates)
        yield [
            case.name,
            f"{expected:.1%}",
            f"{estimate:.1%}",
            "yes" if abs(estimate - expected) <= expected / 4 + 0.02 else "NO",
        ]


def sites(bench: Bench, select: Select) -> Rows:
    """`statreport sites` on a trace of every stack, against heaptrack_print on the same program."""
    yield ["", "sites", "heaptrack_print", "faster by"]
    for case in select(cases.workloads()):
        bench.run(case, "libstat-all")
        ours = bench.seconds(
            Case("sites", bench.statreport("sites", bench.trace.replace(bench.scratch / "kept")))
        )
        bench.run(case, "heaptrack")
        output = next(bench.directory.glob("heaptrack.*"))
        theirs = bench.seconds(
            Case("print", ["heaptrack_print", str(output.replace(bench.scratch / output.name))])
        )
        yield [case.name, f"{ours:.3f} s", f"{theirs:.3f} s", f"{theirs / ours:.1f}x"]


def site_shares(bench: Bench, measure: str, key: str) -> dict[str, float]:
    """Each source line's share of the exact total, in the last run under libstat."""
    command = bench.statreport("sites", "--json", "--group", "line", "--by", measure, bench.trace)
    report = json.loads(subprocess.check_output(command))
    shares: dict[str, float] = defaultdict(float)
    for site in report["sites"]:
        shares[site["name"]] += site[key] / report["exact_total"]
    return shares


def accuracy(bench: Bench, select: Select) -> Rows:
    """Default sites against those of every stack: the largest error in any site's share, in points."""
    keys = {"peak": "live_at_peak_bytes", "allocated": "allocated_bytes"}
    yield ["", "at the peak", "worst", "allocated", "worst"]
    for case in select(cases.real_programs(bench)):
        bench.run(case, "libstat-all")
        truths = {measure: site_shares(bench, measure, key) for measure, key in keys.items()}
        errors = defaultdict(list)
        for _ in range(bench.repeats):
            bench.run(case, "libstat")
            for measure, truth in truths.items():
                shares = site_shares(bench, measure, keys[measure])
                errors[measure].append(max(abs(shares[name] - truth[name]) for name in [*shares, *truth]))
        cells = [(statistics.median(misses), max(misses)) for misses in errors.values()]
        yield [case.name, *(f"{100 * miss:.1f}" for pair in cells for miss in pair)]


def reporter(bench: Bench, select: Select) -> Rows:
    """Each statreport command, on a tree of 100 short programs and on one of 1,000."""
    commands = {
        name: [name] for name in ("processes", "threads", "locks", "memory", "sites", "sizes", "timeline")
    }
    commands |= {"summary": [], "machine-readable": ["-t", "--machine-readable"], "csv": ["-x", ","]}
    commands |= {flag: [flag] for flag in ("--json", "-s", "-S", "-t", "-j", "--nofib")}
    commands |= {
        name: ["export", "--format", name, "-o", "out"] for name in ("html", "pprof", "folded", "perfetto")
    }
    commands |= {
        "compare": ["compare", "TRACE"],
        "check": ["check", "--max", "heap.max_live_bytes=+5%", "TRACE"],
    }
    chosen = select(Case(name, bench.statreport(*words, "TRACE")) for name, words in commands.items())
    yield ["", "small", "ten times", "small RSS", "ten times RSS"]
    traces = []
    for count in (100, 1000) if chosen else ():
        script = f"for i in $(seq {count}); do sqlite3 :memory: 'SELECT randomblob(100000)'; done"
        bench.run(Case("tree", ["sh", "-c", script]), "libstat")
        traces.append(shutil.move(str(bench.trace), f"{bench.scratch}/tree-{count}.bin"))
    for case in chosen:
        runs = [
            replace(case, command=[trace if word == "TRACE" else word for word in case.command])
            for trace in traces
        ]
        yield [
            case.name,
            *(f"{bench.seconds(run):.3f} s" for run in runs),
            *(f"{bench.peak_rss_bytes(run) / 1e6:.1f} MB" for run in runs),
        ]


SUITES = {
    suite.__name__: suite
    for suite in (
        real,
        loops,
        locks,
        startup,
        hooks,
        instructions,
        memory,
        share,
        stacks,
        sites,
        accuracy,
        reporter,
    )
}
