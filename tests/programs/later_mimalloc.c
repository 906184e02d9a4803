// Stands in for a mimalloc later than any that was checked. It has the entry points of version 3, two usable
// sizes for one request, and its symbols in the segment of its code, as libraries on aarch64 have.
// The program preloads the plugin. It allocates 1000 times 900 bytes, and keeps 1000 times 500.
// plugin: yes
// build: -Wl,-z,noseparate-code
#define _GNU_SOURCE
#include <dlfcn.h>
#include <wchar.h>

#include "tests/programs/common.h"

#ifdef PLUGIN

static void* take(size_t alignment, size_t bytes) {
  static _Alignas(4096) char heap[32 << 20];
  static size_t used_bytes, count;
  const size_t start = (used_bytes + sizeof(size_t) + alignment - 1) / alignment * alignment;
  const size_t usable_bytes = (bytes + 16) / 16 * 16 + count++ % 2 * 16;
  used_bytes = start + usable_bytes;
  ((size_t*)(heap + start))[-1] = usable_bytes;
  return heap + start;
}

size_t malloc_usable_size(void* block) {
  return ((size_t*)block)[-1];
}
void* malloc(size_t bytes) {
  return take(16, bytes);
}
void* calloc(size_t count, size_t bytes) {
  return take(16, count * bytes);
}
void* memalign(size_t alignment, size_t bytes) {
  return take(alignment, bytes);
}
void* aligned_alloc(size_t alignment, size_t bytes) {
  return take(alignment, bytes);
}
void* valloc(size_t bytes) {
  return take(4096, bytes);
}
int posix_memalign(void** block, size_t alignment, size_t bytes) {
  return (*block = take(alignment, bytes)) == NULL;
}
void* realloc(void* block, size_t bytes) {
  return block == NULL ? take(16, bytes) : memmove(take(16, bytes), block, bytes);
}
void free(void* block) {
  (void)block;
}

int mi_version(void) {
  return 90000;
}
void* mi_malloc(size_t bytes) {
  return take(16, bytes);
}
void* mi_theap_malloc(void* heap, size_t bytes) {
  return heap == NULL ? take(16, bytes) : NULL;
}
void* mi_umalloc(size_t bytes, size_t* block_bytes) {
  return take(16, *block_bytes = bytes);
}
void mi_free_small(void* block) {
  (void)block;
}
void mi_ufree(void* block, size_t* block_bytes) {
  *block_bytes = block != NULL;
}
wchar_t* mi_wcsdup(const wchar_t* text) {
  return wcscpy(take(16, (wcslen(text) + 1) * sizeof *text), text);
}
void* operator_new(size_t bytes) __asm__("_Znwm");
void* operator_new(size_t bytes) {
  return take(16, bytes);
}

#else

#define CALL(name, Result, Parameters) ((Result(*) Parameters)dlsym(RTLD_DEFAULT, name))

int main(void) {
  size_t slop_bytes = 0;
  for (int i = 0; i < 1000; i++) {
    size_t told_bytes = 0;
    CALL("mi_free_small", void, (void*))(CALL("mi_malloc", void*, (size_t))(100));
    void* block = CALL("mi_umalloc", void*, (size_t, size_t*))(300, &told_bytes);
    REQUIRE(told_bytes == 300);
    CALL("mi_ufree", void, (void*, size_t*))(block, &told_bytes);
    CALL("mi_ufree", void, (void*, size_t*))(NULL, &told_bytes);
    REQUIRE(told_bytes == 0);
    void* const kept[] = {CALL("mi_theap_malloc", void*, (void*, size_t))(NULL, 200),
                          CALL("_Znwm", void*, (size_t))(260),
                          CALL("mi_wcsdup", void*, (const wchar_t*))(L"123456789")};
    for (size_t k = 0; k < COUNT_OF(kept); k++)
      slop_bytes += CALL("malloc_usable_size", size_t, (void*))(kept[k]);
    slop_bytes -= 500;
  }
  say("%zu\n", slop_bytes);
  return 0;
}

#endif
