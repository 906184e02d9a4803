#pragma once

namespace libstat {

// On musl and on glibc before 2.35, makes the hooks that a program can reach match the functions that its
// libc has. A process that is not recorded needs this too.
void fit_exports_to_libc();

}  // namespace libstat
