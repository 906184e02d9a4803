#!/usr/bin/env bash
# Usage: build-deb.sh WORK OUTPUT
# Packs the tree that was installed into WORK/root, and leaves the package in the directory OUTPUT.
set -euo pipefail
umask 022
output=$(realpath "$2")
cd "$1"

# This is loaded at run time, where dpkg-shlibdeps cannot see it.
package_of() {
  dpkg-query --search "*/$1" | sed -n '1s/:.*//p'
}
loaded=$(package_of 'libmimalloc.so.?')

strip root/usr/bin/statreport
gzip -9n root/usr/share/man/man1/statreport.1
mkdir debian root/DEBIAN
touch debian/control
linked=$(dpkg-shlibdeps -O root/usr/bin/statreport root/usr/lib/libstat.so)
version=$(root/usr/bin/statreport --version)

cat >root/DEBIAN/control <<END
Package: libstat
Version: ${version##* }
Architecture: $(dpkg --print-architecture)
Maintainer: The libstat project
Installed-Size: $(du -sk root/usr | cut -f1)
Depends: ${linked#shlibs:Depends=}, $loaded
Suggests: libjemalloc2, libtcmalloc-minimal4, libdebuginfod1
Section: devel
Priority: optional
Description: memory, thread and time statistics for any native program
 Preloading libstat.so records an unmodified program and its children.
 statreport explains the trace on one screen, and shows which code is
 responsible.
END
echo 'activate-noawait ldconfig' >root/DEBIAN/triggers
chmod -R go-w,a+rX root
dpkg-deb --root-owner-group -Zgzip --build root "$output"
