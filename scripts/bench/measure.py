"""Runs a command alone or under a profiler, and times such runs against each other."""

import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

ALLOCATORS = {"glibc": "", "mimalloc": "libmimalloc.so", "jemalloc": "libjemalloc.so.2"}
PEERS = ["libstat", "memusage", "heaptrack", "jemalloc-prof"]


@dataclass(frozen=True)
class Case:
    name: str
    command: list[str]
    env: dict[str, str] = field(default_factory=dict)
    allocator: str = "glibc"

    def on(self, allocator: str) -> "Case":
        return replace(self, name=f"{self.name}@{allocator}", allocator=allocator)


class Failed(Exception):
    pass


@dataclass
class Bench:
    build: Path
    scratch: Path
    repeats: int
    use_best: bool
    peers: list[str]

    @property
    def directory(self) -> Path:
        """Where a case runs. It is emptied before each run, so no profiler meets its earlier output."""
        return self.scratch / "run"

    @property
    def trace(self) -> Path:
        return self.directory / "trace.bin"

    def program(self, name: str) -> str:
        return str(self.build / "bench" / name)

    def statreport(self, *arguments: str | Path) -> list[str]:
        return [str(word) for word in (self.build / "statreport", *arguments)]

    def report(self) -> Any:
        """The figures of the last run under libstat."""
        return json.loads(subprocess.check_output(self.statreport("--json", self.trace)))["run"]

    def run(self, case: Case, peer: str = "native", under: Sequence[str] = ()) -> float:
        """Returns elapsed seconds. `under` is a tool to run it with, which is itself kept from the preload."""
        preload, settings, prefix = self._setup(peer)
        allocator = ALLOCATORS["jemalloc" if peer.startswith("jemalloc") else case.allocator]
        env = case.env | settings | {"LD_PRELOAD": ":".join(filter(None, [preload, allocator]))}
        if under:
            prefix, env = [*under, "env", *(f"{name}={value}" for name, value in env.items()), *prefix], {}
        shutil.rmtree(self.directory, ignore_errors=True)
        self.directory.mkdir()
        errors = self.scratch / "stderr"
        with errors.open("wb") as stderr:
            start = time.perf_counter()
            status = subprocess.call(
                prefix + case.command,
                env=os.environ | env,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
            )
            seconds = time.perf_counter() - start
        if status != 0:
            raise Failed(
                f"{case.name} ended with {status} under {peer}: {errors.read_text(errors='replace')[-300:]}"
            )
        if peer.startswith("libstat") and not self.trace.exists():
            raise Failed(f"{case.name} left no trace")
        return seconds

    def race(self, case: Case, peers: Sequence[str]) -> dict[str, float]:
        """Seconds alone and under each peer, taken in turns. A rival that breaks the program is left out."""
        self.run(case)
        times: dict[str, list[float]] = {peer: [] for peer in ["native", *peers]}
        for round_number in range(self.repeats):
            for peer in list(times)[:: -1 if round_number % 2 else 1]:
                # Noise is small beside its cost, and more runs would take most of the benchmark's time.
                if peer == "heaptrack" and round_number > 0:
                    continue
                try:
                    times[peer].append(self.run(case, peer))
                except Failed:
                    if peer == "native" or peer.startswith("libstat"):
                        raise
                    del times[peer]
        return {peer: self.typical(values) for peer, values in times.items()}

    def seconds(self, case: Case) -> float:
        return self.race(case, [])["native"]

    def typical(self, values: Sequence[float]) -> float:
        return min(values) if self.use_best else statistics.median(values)

    def peak_rss_bytes(self, case: Case, peer: str = "native") -> int:
        # A child of this process would start with Python's own peak.
        self.run(case, peer, under=["time", "-f", "%M", "-o", "rss"])
        return int((self.directory / "rss").read_text()) * 1024

    def _setup(self, peer: str) -> tuple[str, dict[str, str], list[str]]:
        shim = str(self.build / "libstat.so")
        setups: dict[str, tuple[str, dict[str, str], list[str]]] = {
            "native": ("", {}, []),
            "libstat": (shim, {}, []),
            "libstat-all": (shim, {"LIBSTAT_STACKS": "all"}, []),
            "memusage": ("libmemusage.so", {}, []),
            "heaptrack": ("", {}, ["heaptrack", "-o", "heaptrack"]),
            "jemalloc": ("", {}, []),
            # An absolute prefix, since some cases change their directory.
            "jemalloc-prof": (
                "",
                {"MALLOC_CONF": f"prof:true,prof_final:true,prof_prefix:{self.directory}/jeprof"},
                [],
            ),
        }
        return setups[peer]
