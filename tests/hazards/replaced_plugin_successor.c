// plugin: only
#define FRAME_BYTES 3000
#include "tests/hazards/replaced_plugin.c"
