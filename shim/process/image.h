// The life of one program image: its start by exec or fork, its phases, and its end.
#pragma once

#include <cstdint>

namespace libstat::image {

// Each is false if this image is not to be recorded, or cannot be.
bool start_loaded(uint32_t flags, const char* libc_version);
bool start_forked();

// Around any call that forks, in the parent.
void prepare_fork();
void finish_fork();
// True from prepare_fork() until finish_fork(), or in the child until start_forked().
bool is_forking();

void enter_main();
void begin_exit();
void finish(int status);
// It did not end after all.
void resume();

}  // namespace libstat::image
