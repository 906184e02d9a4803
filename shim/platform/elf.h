// Symbols of loaded objects, read from their dynamic sections. dlsym would do, but it allocates, takes
// the loader's lock, changes dlerror() and may be wrapped by the program.
#pragma once

#include <link.h>

#include <span>
#include <string_view>

namespace libstat {

// In an entry of the table of symbol versions.
inline constexpr uint16_t kHiddenVersion = 0x8000;

class LoadedObject {
 public:
  LoadedObject() = default;
  explicit LoadedObject(link_map* map);
  static LoadedObject containing(const void* address);
  // Reads nothing of the object, so it is safe while another thread may be unloading that.
  struct Extent {
    link_map* map;  // null if the address is in no object
    uintptr_t start, end;
  };
  static Extent extent_at(const void* address);
  static LoadedObject shim();
  static LoadedObject executable();
  static LoadedObject libc();

  explicit operator bool() const { return map_ != nullptr; }
  bool operator==(const LoadedObject& other) const { return map_ == other.map_; }
  // In search order. Only objects loaded at start-up are sure to stay while they are walked.
  [[nodiscard]] LoadedObject next() const { return LoadedObject(map_->l_next); }
  [[nodiscard]] const link_map* map() const { return map_; }
  // Empty for the executable, and for nothing else.
  [[nodiscard]] std::string_view path() const;
  [[nodiscard]] std::string_view file_name() const;
  [[nodiscard]] uintptr_t bias() const { return map_->l_addr; }
  [[nodiscard]] std::span<const Elf64_Phdr> segments() const;
  [[nodiscard]] std::span<const uint8_t> build_id() const;
  // Before glibc 2.34, libpthread and libdl hold some of its functions.
  [[nodiscard]] bool is_part_of_libc() const;
  [[nodiscard]] bool is_copy_of_shim() const;

  // Its own definition of `name`: the default version, or else the first past `after` that is not.
  [[nodiscard]] const Elf64_Sym* symbol(const char* name, bool default_version = true,
                                        const Elf64_Sym* after = nullptr) const;
  [[nodiscard]] void* function(const char* name, bool default_version = true) const;

  // The slots through which it reaches other objects' symbols.
  [[nodiscard]] std::span<const Elf64_Rela> data_relocations() const;
  [[nodiscard]] std::span<const Elf64_Rela> call_relocations() const;
  [[nodiscard]] const char* name_of(const Elf64_Rela& relocation) const;
  [[nodiscard]] bool is_weak(const Elf64_Rela& relocation) const;
  // Only the shim's own can be written to.
  [[nodiscard]] uint16_t& version_of(const Elf64_Sym& symbol) const;

 private:
  [[nodiscard]] uint64_t dynamic_value(int64_t tag) const;
  template <class T>
  const T* dynamic_table(int64_t tag) const;
  [[nodiscard]] bool defines(uint32_t index, const char* name, bool default_version) const;

  link_map* map_ = nullptr;
  const Elf64_Sym* symbols_ = nullptr;
  const char* strings_ = nullptr;
  const uint32_t* gnu_hash_ = nullptr;
};

// The first object from `first` on that defines `name`.
LoadedObject definer_of(const char* name, LoadedObject first);
// The part of libc that defines `name`, whatever else does.
LoadedObject definer_in_libc(const char* name);
// The first after the shim, passing over any other copy of it; or libc, if the shim was loaded after that.
LoadedObject next_definer_of(const char* name);
// False if the shim was opened with dlopen, or linked behind libc, so that no call reaches its hooks.
bool is_ahead_of_libc();
// Two copies may be preloaded, say an installed one and a fresh build. Only the first records.
bool is_first_copy_of_shim();

}  // namespace libstat
