#!/usr/bin/env bash
# Fetches the other versions of glibc that the heavy tests run the shim on, into a cache of the user's. The
# older ones are conda-forge's sysroots, and the newest is Debian unstable's, from this machine's mirror.
# It also fetches the allocators for aarch64.
set -euo pipefail

cache=${LIBSTAT_LIBCS:-${XDG_CACHE_HOME:-$HOME/.cache}/libstat/libcs}
mkdir -p "$cache"

for version in 2.17 2.28 2.34; do
  [[ ! -e $cache/glibc-$version ]] || continue
  if ! command -v micromamba >/dev/null; then
    echo "$0: install micromamba first; it fetches glibc $version" >&2
    exit 2
  fi
  micromamba create --quiet --yes --no-deps --prefix "$cache/conda-$version" --channel conda-forge \
    "sysroot_linux-64=$version"
  ln -sT "conda-$version/x86_64-conda-linux-gnu/sysroot" "$cache/glibc-$version"
done

# Usage: unpack NAME SUITE ARCHITECTURE PACKAGE...
# apt keeps its state in a directory of its own here, so the system's packages stay as they are.
unpack() (
  name=$1 suite=$2 architecture=$3
  shift 3
  [[ ! -e $cache/$name ]] || exit 0
  apt=$(mktemp -d)
  trap 'rm -rf "$apt"' EXIT
  # apt downloads as a user of its own.
  chmod 755 "$apt"
  mkdir -p "$apt"/{lists/partial,cache/archives/partial,parts}
  touch "$apt/status"
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$apt/sources.list"
  options=(-qq -o "Dir::State::Lists=$apt/lists" -o "Dir::State::status=$apt/status" -o "Dir::Cache=$apt/cache"
    -o "Dir::Etc::SourceList=$apt/sources.list" -o "Dir::Etc::SourceParts=$apt/parts"
    -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture")
  cd "$apt"
  apt-get "${options[@]}" update
  apt-get "${options[@]}" download "$@"
  for package in *.deb; do dpkg-deb --extract "$package" root; done
  mv root/usr/lib/*-linux-gnu "$cache/$name"
)

unpack glibc-newest sid amd64 libc6 libgcc-s1
unpack aarch64-allocators bookworm arm64 libjemalloc2 libmimalloc2.0 libtcmalloc-minimal4
