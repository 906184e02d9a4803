// kind: host with no C++ runtime loads a C++ plugin that throws and unwinds through pthread_exit
// build: -pthread -Wl,--as-needed
// exit: 0
// min-bytes: 2000000
// plugin: yes

// The unwinder arrives only with the plugin, so one that is already in the process comes first.
#ifdef PLUGIN
#include <pthread.h>
#include <stdexcept>
#include <vector>

static int cleanups;
struct Scope {
  std::vector<char> buffer = std::vector<char>(10000);
  ~Scope() { cleanups++; }
};

static void descend(int depth) {
  Scope s;
  if (depth == 0) throw std::runtime_error("bottom");
  descend(depth - 1);
}

static void* leave(void*) {
  Scope s;
  pthread_exit(nullptr);
}

extern "C" int plugin_run() {
  for (int i = 0; i < 50; i++) {
    try {
      descend(3);
    } catch (const std::runtime_error&) {
    }
  }
  pthread_t t;
  if (pthread_create(&t, nullptr, leave, nullptr)) return -1;
  pthread_join(t, nullptr);
  return cleanups;
}
#else
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
  void* lib = argc > 1 ? dlopen(argv[1], RTLD_NOW) : nullptr;
  auto run = lib ? reinterpret_cast<int (*)()>(dlsym(lib, "plugin_run")) : nullptr;
  if (!run) return 1;
  printf("%d destructors ran\n", run());
}
#endif
