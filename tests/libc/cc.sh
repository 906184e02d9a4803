#!/usr/bin/env bash
# Usage: cc.sh LIBC ARGUMENTS...
# Compiles a C program that runs on musl, on the host's glibc, or on one from scripts/install-libcs.sh.
set -euo pipefail

libc=$1
shift
root=${LIBSTAT_LIBCS:-${XDG_CACHE_HOME:-$HOME/.cache}/libstat/libcs}/$libc
kernel_headers=(-idirafter /usr/include -idirafter "/usr/include/$(gcc -dumpmachine)")
case $libc in
  host) exec gcc "$@" ;;
  musl) exec musl-gcc "$@" "${kernel_headers[@]}" ;;
  glibc-newest)
    libraries=$root
    flags=("$root/libc.so.6" "-Wl,--allow-shlib-undefined")
    ;;
  *)
    libraries=$root/lib64
    flags=("--sysroot=$root" "-B$root/usr/lib64" "-L$root/usr/lib64" "${kernel_headers[@]}")
    ;;
esac
if [[ ! -e $root ]]; then
  echo "$0: there is no $root; run scripts/install-libcs.sh" >&2
  exit 2
fi
exec gcc "$@" "${flags[@]}" "-L$libraries" \
  "-Wl,--disable-new-dtags,-rpath,$libraries,--dynamic-linker=$libraries/ld-linux-x86-64.so.2"
