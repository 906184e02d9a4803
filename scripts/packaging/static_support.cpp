// What a static statreport needs in place of shared libraries.

// Debian has no static fmt, but its headers hold all of the code.
#include <fmt/format-inl.h>

#include <locale>

namespace fmt::detail {

template dragonbox::decimal_fp<float> dragonbox::to_decimal(float) noexcept;
template dragonbox::decimal_fp<double> dragonbox::to_decimal(double) noexcept;
template locale_ref::locale_ref(const std::locale&);
template std::locale locale_ref::get<std::locale>() const;
template thousands_sep_result<char> thousands_sep_impl<char>(locale_ref);
template char decimal_point_impl<char>(locale_ref);
#if FMT_VERSION < 100000
template void vformat_to(buffer<char>&, string_view, format_args, locale_ref);
#else
template void vformat_to(buffer<char>&, string_view, vformat_args<>::type, locale_ref);
#endif

}  // namespace fmt::detail

// A static program can safely load libraries only beside the very glibc that it was linked with.
extern "C" void* __wrap_dlopen(const char* /*path*/, int /*flags*/) {
  return nullptr;
}
