#!/usr/bin/env bash
# Installs what the build lacks, builds, and prints the summary of a real program.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-packages.sh build
make --silent

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
LD_PRELOAD=$PWD/build/libstat.so LIBSTAT_OUTPUT=$scratch/trace.bin \
  g++ -fsyntax-only scripts/bench/workloads/headers.cpp
build/statreport "$scratch/trace.bin"
