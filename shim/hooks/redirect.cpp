#include "shim/hooks/redirect.h"

#include <algorithm>
#include <utility>

#include "shim/heap/allocator.h"
#include "shim/hooks/extended_calls.h"
#include "shim/hooks/malloc.h"
#include "shim/platform/rebind.h"
#include "shim/process/environment.h"
#include "shim/trace/records.h"

namespace libstat {
namespace {

struct Redirection {
  const char* name;
  const void* real;
  const void* hook;
};

constexpr size_t kMaxRedirections = 256;
LIBSTAT_BUFFER Redirection redirections[kMaxRedirections];
size_t redirection_count;
bool allocator_is_ahead;  // in the search order, so that the program's calls would never reach the shim
bool malloc_is_ours;
// The program's own, where a preload has taken over its malloc but not its operator new.
constinit LoadedObject replaced_allocator;

constexpr const char* kRuntimeSymbol = "_ZSt15get_new_handlerv";

LoadedObject cxx_runtime() {
  return definer_of(kRuntimeSymbol, LoadedObject::executable().next());
}

bool is_preloaded(const LoadedObject& library) {
  const char* list = environment::find(environment::variables(), "LD_PRELOAD");
  return list != nullptr && std::string_view(list).find(library.file_name()) != std::string_view::npos;
}

void redefine(Patch& patch, const LoadedObject& library, const char* name, const void* real,
              const void* hook) {
  const Elf64_Sym* symbol = library.symbol(name);
  if (symbol != nullptr && patch.redefine(*symbol, hook) && redirection_count < kMaxRedirections) {
    redirections[redirection_count++] = {name, real, hook};
  }
}

void redefine_malloc_family() {
  Patch patch(allocator.library);
#define LIBSTAT_REDEFINE(name)                                                \
  redefine(patch, allocator.library, #name, known_next_address(Symbol::name), \
           reinterpret_cast<const void*>(hook_##name));
  LIBSTAT_MALLOC_FAMILY(LIBSTAT_REDEFINE)
#undef LIBSTAT_REDEFINE
}

void redefine_extended_calls(const LoadedObject& library, size_t count) {
  Patch patch(library);
  for (size_t index = 0; index < count; index++) {
    const char* name = extended_calls()[index].name;
    if (void* real = library.function(name); real != nullptr)
      redefine(patch, library, name, real, hook_extended_call(index, real));
  }
}

// An allocator's calls to itself are part of one call of the program's, and its locks are allocator time.
void bind_allocator_to_itself() {
  const LoadedObject& library = allocator.library;
  rebind(library, [&](const Elf64_Rela& relocation, const void* /*target*/) -> const void* {
    const std::string_view name = library.name_of(relocation);
#define LIBSTAT_KEEP_REAL(hooked) \
  if (name == #hooked) return next_address(Symbol::hooked);
    LIBSTAT_MALLOC_FAMILY(LIBSTAT_KEEP_REAL)
    LIBSTAT_LOCK_CALLS(LIBSTAT_KEEP_REAL)
#undef LIBSTAT_KEEP_REAL
    const bool is_extended =
        std::ranges::any_of(extended_calls(), [&](const ExtendedCall& call) { return name == call.name; });
    // Unless the program has replaced it.
    return is_extended && definer_of(name.data(), LoadedObject::executable()) == library
               ? library.function(name.data())
               : nullptr;
  });
}

// Slots that are bound lazily will find the hooks by themselves.
void rebind_bound_slots() {
  const std::span known(redirections, redirection_count);
  if (known.empty()) return;
  const auto [lowest, highest] =
      std::ranges::minmax(known, {}, [](const Redirection& each) { return address_of(each.real); });
  const uintptr_t low = address_of(lowest.real);
  const uintptr_t width = address_of(highest.real) - low;
  for (LoadedObject object = LoadedObject::executable(); object; object = object.next()) {
    if (allocator.kind == AllocatorKind::size_classes && object == allocator.library) continue;
    rebind(object, [&](const Elf64_Rela& relocation, const void* target) -> const void* {
      if (address_of(target) - low > width) return nullptr;
      const auto found = std::ranges::find_if(known, [&](const Redirection& each) {
        return each.real == target && std::strcmp(each.name, object.name_of(relocation)) == 0;
      });
      return found == known.end() ? nullptr : found->hook;
    });
  }
}

// A program's own malloc may be a wrapper or a whole allocator. Until it passes a call on, assume the worst.
void* real_malloc;
void* notice_wrapped_malloc(size_t bytes) {
  known_next_address(Symbol::malloc) = real_malloc;
  if (trace::process != nullptr) std::atomic_ref(trace::process->flags).fetch_and(~format::kHeapBypassed);
  return LIBSTAT_KNOWN_NEXT(malloc)(bytes);
}

uint32_t find_operator_new() {
  const LoadedObject definer = definer_of("_Znwm", LoadedObject::executable());
  if (!definer || definer == allocator.library || definer.symbol(kRuntimeSymbol) != nullptr) return 0;
  if (known_allocator_name(definer).empty()) return format::kOwnOperatorNew;
  if (!cxx_runtime()) return 0;
  if (!is_preloaded(allocator.library)) return format::kSecondAllocator;
  replaced_allocator = definer;
  return 0;
}

}  // namespace

uint32_t find_allocator() {
  const LoadedObject shim = LoadedObject::shim();
  const LoadedObject executable = LoadedObject::executable();
  const LoadedObject first = definer_of("malloc", executable);
  allocator_is_ahead = first != shim && first != executable && !known_allocator_name(first).empty();
  malloc_is_ours = first == shim || allocator_is_ahead;
  const LoadedObject library = allocator_is_ahead ? first : next_definer_of("malloc");

  bool defines_whole_family = true;
  for (size_t index = 0; index <= static_cast<size_t>(Symbol::reallocarray); index++) {
    const auto symbol = static_cast<Symbol>(index);
    const LoadedObject definer = allocator_is_ahead && library.symbol(name_of(symbol)) != nullptr
                                     ? library
                                     : next_definer_of(name_of(symbol));
    known_next_address(symbol) = definer.function(name_of(symbol));
    defines_whole_family &= definer == library || symbol >= Symbol::pvalloc;
  }
  identify_allocator(library, defines_whole_family);
  if (!malloc_is_ours)
    real_malloc =
        std::exchange(known_next_address(Symbol::malloc), reinterpret_cast<void*>(notice_wrapped_malloc));
  return (malloc_is_ours ? find_operator_new() : format::kOwnMalloc | format::kHeapBypassed) |
         (allocator.usable_size == nullptr ? format::kSlopUnknown : 0U);
}

void complete_allocator_swap() {
  if (!replaced_allocator) return;
  const LoadedObject runtime = cxx_runtime();
  {
    Patch patch(replaced_allocator);
    for (const ExtendedCall& call : extended_calls()) {
      if (const void* plain = runtime.function(call.name); plain != nullptr)
        redefine(patch, replaced_allocator, call.name, replaced_allocator.function(call.name), plain);
    }
  }
  rebind_bound_slots();
}

void redirect_to_hooks() {
  if (!malloc_is_ours) return;
  if (allocator.kind == AllocatorKind::size_classes) bind_allocator_to_itself();
  if (allocator_is_ahead) redefine_malloc_family();
  const LoadedObject runtime = definer_of("_Znwm", LoadedObject::executable().next());
  if (allocator.start != 0) {
    redefine_extended_calls(allocator.library, extended_calls().size());
  } else if (runtime && (runtime.symbol(kRuntimeSymbol) != nullptr || runtime == replaced_allocator) &&
             allocator.kind == AllocatorKind::chunks) {
    redefine_extended_calls(runtime, kRuntimeNewCount);
  }
  rebind_bound_slots();
}

bool redirect_libc_malloc() {
  if (allocator.kind != AllocatorKind::chunks) return false;
  if (allocator.library.function("malloc") != hook_malloc) redefine_malloc_family();
  return allocator.library.function("malloc") == hook_malloc;
}

}  // namespace libstat
