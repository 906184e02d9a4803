#include "shim/hooks/redirect.h"

#include <algorithm>
#include <utility>

#include "shim/heap/allocator.h"
#include "shim/heap/allocators/sanitizer.h"
#include "shim/heap/counting.h"
#include "shim/hooks/extended_calls.h"
#include "shim/hooks/malloc.h"
#include "shim/platform/critical_section.h"
#include "shim/platform/per_image.h"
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

constexpr size_t kMaxRedirections = 320;
LIBSTAT_BUFFER Redirection redirections[kMaxRedirections];
size_t redirection_count;
bool allocator_is_ahead;  // in the search order, so that the program's calls would never reach the shim
bool malloc_is_ours;
LIBSTAT_PER_IMAGE constinit TryLock patching;
// The program's own, where a preload has taken over its malloc and the shim its operator new.
constinit LoadedObject replaced_allocator;

constexpr const char* kRuntimeSymbol = "_ZSt15get_new_handlerv";

LoadedObject cxx_runtime() {
  return definer_of(kRuntimeSymbol, LoadedObject::executable().next());
}

bool is_preloaded(const LoadedObject& library) {
  const char* list = environment::find(environment::variables(), "LD_PRELOAD");
  return list != nullptr && std::string_view(list).find(library.file_name()) != std::string_view::npos;
}

// False if the program, or an earlier library, has replaced it.
bool is_served_by(const LoadedObject& library, const char* name) {
  return definer_of(name, LoadedObject::executable()) == library;
}

// Those that are loaded but do not serve malloc: the program's own, say, where a preload has taken its place.
template <class Visit>
void for_each_second_allocator(Visit visit) {
  for (LoadedObject object = LoadedObject::executable().next(); object; object = object.next()) {
    if (object != allocator.library && is_allocator_library(object)) visit(object);
  }
}

void redefine(Patch& patch, const LoadedObject& library, const char* name, const void* real,
              const void* hook) {
  const Elf64_Sym* symbol = library.symbol(name);
  if (symbol == nullptr) return;
  if (redirection_count < kMaxRedirections && patch.redefine(*symbol, hook)) {
    redirections[redirection_count++] = {name, real, hook};
  } else if (is_allocator_library(library) && trace::process != nullptr) {
    trace::set_flag(format::kAllocatorSealed);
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

void redefine_uncounted_calls(const LoadedObject& library) {
  Patch patch(library);
  for (size_t index = 0; index < extended_calls().size(); index++) {
    const ExtendedCall& call = extended_calls()[index];
    void* real = library.function(call.name);
    // A name has one hook, and the swap may have pointed it elsewhere.
    if (call.makes_block() && real != nullptr && is_served_by(library, call.name) &&
        allocator.library.symbol(call.name) == nullptr && LoadedObject::containing(real) == library) {
      redefine(patch, library, call.name, real, hook_uncounted_call(index, real));
    }
  }
}

bool is_bound_to_itself() {
  return allocator.is_known && !allocator.is_libc;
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
    return is_extended && is_served_by(library, name.data()) ? library.function(name.data()) : nullptr;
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
    if (is_bound_to_itself() && object == allocator.library) continue;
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

bool has_own_operator_new() {
  const LoadedObject definer = definer_of("_Znwm", LoadedObject::executable());
  return definer && definer != allocator.library && definer.symbol(kRuntimeSymbol) == nullptr &&
         !is_allocator_library(definer);
}

// Points those of its calls that others build on malloc, and whose blocks go to free, at the plain ones.
void swap_out(const LoadedObject& library) {
  const LoadedObject runtime = cxx_runtime();
  if (runtime) replaced_allocator = library;
  Patch patch(library);
  for (const ExtendedCall& call : extended_calls()) {
    const LoadedObject definer = call.shape == Shape::copy_string ? LoadedObject::libc() : runtime;
    if (const void* plain = definer ? definer.function(call.name) : nullptr; plain != nullptr)
      redefine(patch, library, call.name, library.function(call.name), plain);
  }
}

}  // namespace

uint32_t find_allocator() {
  const LoadedObject shim = LoadedObject::shim();
  const LoadedObject executable = LoadedObject::executable();
  const LoadedObject first = definer_of("malloc", executable);
  allocator_is_ahead = first != shim && first != executable && is_allocator_library(first);
  malloc_is_ours = first == shim || allocator_is_ahead;
  const LoadedObject library = allocator_is_ahead ? first : next_definer_of("malloc");

  bool defines_whole_family = true;
  for (size_t index = 0; index <= static_cast<size_t>(Symbol::reallocarray); index++) {
    const auto symbol = static_cast<Symbol>(index);
    LoadedObject definer = allocator_is_ahead && library.symbol(name_of(symbol)) != nullptr
                               ? library
                               : next_definer_of(name_of(symbol));
    // libc's is built on realloc, while a second allocator's would be handed a block that is not its own.
    if (symbol == Symbol::reallocarray && definer != library && is_allocator_library(definer))
      definer = LoadedObject::libc();
    known_next_address(symbol) = definer.function(name_of(symbol));
    defines_whole_family &= definer == library || symbol >= Symbol::pvalloc;
  }
  if (first == executable && sanitizer::can_report_calls(executable)) {
    identify_allocator(executable, false, {});
    allocator.name = "sanitizer";
    // Its code is not apart from the program's.
    allocator.code = {};
    return format::kSlopUnknown | format::kSanitizerLinked;
  }
  const char* tunables = environment::find(environment::variables(), "GLIBC_TUNABLES");
  identify_allocator(library, defines_whole_family, tunables != nullptr ? tunables : "");
  if (!malloc_is_ours)
    real_malloc =
        std::exchange(known_next_address(Symbol::malloc), reinterpret_cast<void*>(notice_wrapped_malloc));
  return (malloc_is_ours ? 0U : format::kOwnMalloc | format::kHeapBypassed) |
         (malloc_is_ours && has_own_operator_new() ? format::kOwnOperatorNew : 0U) |
         (allocator.usable_size == nullptr ? format::kSlopUnknown : 0U);
}

void complete_allocator_swap() {
  if (!malloc_is_ours || !is_preloaded(allocator.library)) return;
  for_each_second_allocator(swap_out);
  rebind_bound_slots();
}

void redirect_to_hooks() {
  const auto after_allocation = [](void* block, size_t bytes) { count_allocation(block, bytes, false); };
  if (allocator.library == LoadedObject::executable() &&
      !sanitizer::report_calls(allocator.library, after_allocation, count_unhooked_free))
    trace::set_flag(format::kHeapBypassed);
  if (!malloc_is_ours) return;
  if (is_bound_to_itself()) bind_allocator_to_itself();
  if (allocator_is_ahead) redefine_malloc_family();
  const LoadedObject runtime = definer_of("_Znwm", LoadedObject::executable().next());
  if (allocator.code.bytes != 0) {
    redefine_extended_calls(allocator.library, extended_calls().size());
  } else if (runtime && (runtime.symbol(kRuntimeSymbol) != nullptr || runtime == replaced_allocator) &&
             allocator.is_libc) {
    redefine_extended_calls(runtime, kRuntimeNewCount);
  }
  for_each_second_allocator(redefine_uncounted_calls);
  rebind_bound_slots();
}

bool redirect_libc_malloc() {
  if (!allocator.is_libc) return false;
  // The last of the family, so that a thread that finds another at work does not take it for done.
  const auto is_redirected = [] { return allocator.library.function("pvalloc") == hook_pvalloc; };
  if (!is_redirected()) patching.run([] { redefine_malloc_family(); });
  return is_redirected();
}

}  // namespace libstat
