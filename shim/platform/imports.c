// All that the shim may import. It is linked against this file in place of libc, so it names no symbol
// version, and any other import fails the link. Add a name only if both musl and glibc 2.17's libc.so.6 have
// it. For the rest, see libc.cpp.
#define FUNCTION(name)               \
  void stub_##name(void) asm(#name); \
  void stub_##name(void) {}
#define VARIABLE(name) void* stub_##name asm(#name) = 0;

FUNCTION(__errno_location)
FUNCTION(abort)
FUNCTION(getauxval)
FUNCTION(pthread_attr_init)
FUNCTION(pthread_self)
VARIABLE(environ)

// Compilers call these by themselves.
FUNCTION(bcmp)
FUNCTION(memchr)
FUNCTION(memcmp)
FUNCTION(memcpy)
FUNCTION(memmove)
FUNCTION(memset)
FUNCTION(strchr)
FUNCTION(strcmp)
FUNCTION(strlen)
FUNCTION(strncmp)
FUNCTION(strncpy)
FUNCTION(strnlen)
FUNCTION(strpbrk)

// Some builds of libgcc need these.
FUNCTION(__getauxval)
FUNCTION(__stack_chk_fail)
FUNCTION(dl_iterate_phdr)
VARIABLE(__stack_chk_guard)
