// kind: plugin opened with RTLD_DEEPBIND, with blocks freed on the other side of the boundary
// build: -rdynamic
// exit: 0
// min-bytes: 3000000
// or-note: heap_not_observed
// plugin: yes

// The host requests 1000000 bytes and the plugin 2000000. Both define codec_version,
// and the plugin relies on deep binding to reach its own.
#define _GNU_SOURCE
#include <stdlib.h>

#ifdef PLUGIN
int codec_version(void) {
  return 2;
}
int plugin_codec(void) {
  return codec_version();
}
char* plugin_swap(char* from_host) {
  char* reply = malloc(2000);
  if (reply) reply[0] = from_host[0] + 1;
  free(from_host);
  return reply;
}
#else
#include <dlfcn.h>
#include <stdio.h>

int codec_version(void) {
  return 1;
}

int main(int argc, char** argv) {
  void* lib = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_DEEPBIND) : NULL;
  if (!lib) return 1;
  char* (*swap)(char*) = (char* (*)(char*))dlsym(lib, "plugin_swap");
  int sum = 0;
  for (int i = 0; i < 1000; i++) {
    char* msg = malloc(1000);
    if (!swap || !msg) return 1;
    msg[0] = 2;
    if (!(msg = swap(msg))) return 1;
    sum += msg[0];
    free(msg);
  }
  int (*codec)(void) = (int (*)(void))dlsym(lib, "plugin_codec");
  printf("sum %d, host codec %d, plugin codec %d\n", sum, codec_version(), codec ? codec() : 0);
  return 0;
}
#endif
