#include "reporter/symbols/elf_file.h"

#include <gelf.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <new>

namespace libstat {
namespace {

// ELFCOMPRESS_ZSTD, which libelf and glibc's headers lack in Debian 12.
constexpr Elf64_Word kZstdCompression = 2;
// Compilers' output shrinks about tenfold, so a size beyond this is damage.
constexpr uint64_t kMaxCompressionRatio = 1 << 15;

SectionBytes bytes_of(const Elf_Data* data) {
  if (data == nullptr || data->d_buf == nullptr) return {};
  return {static_cast<uint8_t*>(data->d_buf), data->d_size};
}

}  // namespace

OwnedElf map_elf(const Descriptor& file) {
  elf_version(EV_CURRENT);
  OwnedElf elf(elf_begin(file.get(), ELF_C_READ_MMAP_PRIVATE, nullptr), elf_end);
  elf_cntl(elf.get(), ELF_C_FDREAD);
  return elf;
}

ElfFile::ElfFile(const Descriptor& file) : elf_(map_elf(file)) {
  size_t names = 0;
  if (elf_getshdrstrndx(elf(), &names) != 0) return;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf(), section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr) continue;
    if ((header.sh_flags & SHF_EXECINSTR) != 0)
      first_code_address_ = std::min(first_code_address_, header.sh_addr);
    const char* text = elf_strptr(elf(), names, header.sh_name);
    if (text == nullptr || header.sh_type == SHT_NOBITS) continue;
    std::string name = text;
    const bool gnu_compressed = name.starts_with(".zdebug");
    if (gnu_compressed) name.erase(1, 1);
    // In a .dwo file, type units come first in sections of the same name, so the last is the one with code.
    sections_.insert_or_assign(name, Section{section, gnu_compressed});
  }
}

SectionBytes ElfFile::read(Section& section) {
  if (section.gnu_compressed && elf_compress_gnu(section.handle, 0, 0) < 0) return {};
  GElf_Chdr header;
  if (gelf_getchdr(section.handle, &header) == nullptr) return bytes_of(elf_getdata(section.handle, nullptr));
  if (header.ch_type != kZstdCompression)
    return elf_compress(section.handle, 0, 0) < 0 ? SectionBytes{}
                                                  : bytes_of(elf_getdata(section.handle, nullptr));

  const SectionBytes packed = slice(bytes_of(elf_getdata(section.handle, nullptr)), sizeof header);
  if (header.ch_size / kMaxCompressionRatio > packed.size()) return {};
  section.buffer.reset(new (std::nothrow) uint8_t[header.ch_size]);
  if (!section.buffer) return {};
  const size_t size = ZSTD_decompress(section.buffer.get(), header.ch_size, packed.data(), packed.size());
  return size == header.ch_size ? SectionBytes(section.buffer.get(), size) : SectionBytes{};
}

SectionBytes ElfFile::section(const std::string& name) {
  const auto found = sections_.find(name);
  if (found == sections_.end()) return {};
  Section& section = found->second;
  if (!std::exchange(section.read, true)) section.bytes = read(section);
  return section.bytes;
}

SectionBytes slice(SectionBytes bytes, uint64_t offset, uint64_t size) {
  bytes = bytes.subspan(std::min(offset, bytes.size()));
  return bytes.first(std::min(size, bytes.size()));
}

SectionBytes SectionCursor::take(uint64_t size) {
  const SectionBytes taken = slice(rest_, 0, size);
  rest_ = rest_.subspan(taken.size());
  return taken;
}

uint64_t SectionCursor::number(size_t size) {
  const SectionBytes bytes = take(size);
  uint64_t value = 0;
  if (!bytes.empty()) std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
  return value;
}

uint64_t SectionCursor::leb128() {
  uint64_t value = 0;
  for (uint64_t shift = 0;; shift += 7) {
    const uint64_t byte = number(1);
    if (shift < 64) value |= (byte & 0x7f) << shift;
    if ((byte & 0x80) == 0) return value;
  }
}

}  // namespace libstat
