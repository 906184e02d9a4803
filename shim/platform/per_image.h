// State that belongs to one program image. A fork starts a new image, with all of it as it was at load.
#pragma once

// For a module's one `constinit State state`. Keep it small, since every fork copies it: large tables hang
// from pointers in it. The parent's tables stay mapped in the child, so a hook that a signal handler forked
// in can finish, if it loads each such pointer once.
#define LIBSTAT_PER_IMAGE [[gnu::section("libstat_per_image")]]

namespace libstat {

// Before any of it changes.
void remember_image_state();
// In a fork's child.
void renew_image_state();

}  // namespace libstat
