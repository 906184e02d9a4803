"""The programs that the benchmark runs."""

import os
import random
import subprocess
from pathlib import Path

from measure import Bench, Case

WORKLOADS = Path(__file__).resolve().parent / "workloads"
CHECKOUT = WORKLOADS.parents[2]

# name: (kind, steps, lowest and highest size)
ALLOCATION_LOOPS = {
    "malloc-tiny": ("malloc", 6_000_000, 1, 32),
    "malloc": ("malloc", 6_000_000, 16, 272),
    "malloc-500": ("malloc", 2_000_000, 500, 4096),
    "malloc-4k": ("malloc", 1_000_000, 4096, 65536),
    "calloc": ("calloc", 3_000_000, 16, 272),
    "realloc": ("realloc", 3_000_000, 16, 272),
    "aligned_alloc": ("aligned_alloc", 1_500_000, 16, 272),
    "posix_memalign": ("posix_memalign", 1_500_000, 16, 272),
    "new": ("new", 6_000_000, 16, 272),
    "aligned_new": ("aligned_new", 1_500_000, 16, 272),
    "grow": ("grow", 2_000_000, 16, 64),
}


def loop(bench: Bench, name: str, kind: str, steps: int, *sizes: int, threads: int = 1) -> Case:
    return Case(name, [bench.program("loops"), *map(str, (kind, threads, steps, *sizes))])


def churn(bench: Bench, threads: int) -> Case:
    return Case(f"churn-{threads}", [bench.program("churn"), str(threads)])


def loops(bench: Bench) -> list[Case]:
    """malloc and free of small blocks."""
    cases = [churn(bench, 1), churn(bench, 2)]
    cases += [loop(bench, name, *shape) for name, shape in ALLOCATION_LOOPS.items() if shape[0] == "malloc"]
    cases += [loop(bench, f"threads-{count}", "malloc", 6_000_000, threads=count) for count in (2, 8, 64)]
    cases += [
        loop(bench, f"cross-thread-{count}", "cross_thread", 2_000_000, threads=count) for count in (2, 8)
    ]
    return cases


def workloads() -> list[Case]:
    """Five real programs that allocate heavily."""
    return [
        Case("lua", ["lua5.4", f"{WORKLOADS}/trees.lua"]),
        Case("sqlite", ["sqlite3", ":memory:", f".read '{WORKLOADS}/tables.sql'"]),
        Case("python", ["/usr/bin/python3", f"{WORKLOADS}/records.py"], {"PYTHONMALLOC": "malloc"}),
        Case("jq", ["jq", "-n", "-f", f"{WORKLOADS}/groups.jq"]),
        Case("clang", ["clang++", "-fsyntax-only", f"{WORKLOADS}/headers.cpp"]),
    ]


def sample_text(bench: Bench) -> str:
    """A file of 8 MB of random words."""
    path = bench.scratch / "words.txt"
    if not path.exists():
        source = random.Random(1)
        words = [source.randbytes(source.randint(2, 5)).hex() for _ in range(100_000)]
        path.write_text("".join(" ".join(source.choices(words, k=10)) + "\n" for _ in range(100_000)))
    return str(path)


def real_programs(bench: Bench) -> list[Case]:
    text = sample_text(bench)
    count_words = "for (i = 1; i <= NF; i++) seen[$i]++"
    rust_bin = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip() + "/bin"
    return workloads() + [
        # C
        Case("perl", ["perl", "-ane", "$seen{$_}++ for @F; END { print sort keys %seen }", text]),
        Case("gawk", ["gawk", f"{{ {count_words} }} END {{ print length(seen) }}", text]),
        Case("bash", ["bash", "-c", 'for ((i = 0; i < 60000; i++)); do row[i % 999]="${i}x$i"; done']),
        Case("git", ["git", "-C", str(CHECKOUT), "log", "-p", "--stat", "-n", "100"]),
        Case("sort", ["sort", "--parallel=2", text], {"LC_ALL": "C.UTF-8"}),
        Case("xz", ["xz", "-T2", "-1", "-c", text]),
        Case("zstd", ["zstd", "-T2", "-9", "-c", text]),
        Case("find", ["find", "/usr/include", "/usr/share", "-name", "*.h"]),
        # C++
        Case("g++", ["g++", "-O1", "-c", f"{WORKLOADS}/headers.cpp"]),
        Case("clang-format", ["clang-format", "--style=LLVM", "/usr/include/elf.h", "/usr/include/stdlib.h"]),
        Case("cppcheck", ["cppcheck", "--quiet", f"{CHECKOUT}/tests/hazards"]),
        Case("cmake", ["cmake", "--help-full"]),
        Case(
            "node",
            [
                "node",
                "-e",
                "for (let i = 0; i < 5; i++) JSON.parse(JSON.stringify([...Array(3e5).keys()].map(n => ({n}))))",
            ],
        ),
        # Rust
        Case("ripgrep", ["rg", "-c", r"\w+_t\b", "/usr/include"]),
        Case("fd", ["fdfind", "-u", "lib.*so", "/usr/include", "/usr/share", "/usr/lib"]),
        Case(
            "rustc",
            ["rustc", "-O", f"{CHECKOUT}/tests/programs/contended_mutex.rs"],
            {"PATH": f"{rust_bin}:{os.environ['PATH']}"},
        ),
    ]


def locks(bench: Bench) -> list[Case]:
    return [
        Case("uncontended", [bench.program("locks")]),
        Case(
            "sysbench-mutex",
            ["sysbench", "mutex", "--threads=2", "--mutex-locks=4000000", "--mutex-loops=50", "run"],
        ),
        Case("sysbench-threads", ["sysbench", "threads", "--threads=4", "--events=500", "--time=0", "run"]),
    ]
