// Names for addresses, in programs that are compiled, stripped and moved here.
#include <sys/stat.h>

#include "reporter/symbols/demangle.h"
#include "reporter/symbols/frame.h"
#include "tests/support/sites.h"

namespace libstat::test {
namespace {

namespace fs = std::filesystem;

constexpr char kKeeperSource[] = R"(#include <stdlib.h>
void* volatile sink;
__attribute__((always_inline)) static inline void inner(void) { sink = malloc(1000000); }
__attribute__((noinline)) static void KEEPER(void) { inner(); sink = 0; }
int main(void) { KEEPER(); return 0; }
)";

// A program that is compiled and recorded in a directory of its own.
struct Subject {
  void compile(const Arguments& compiler, const std::string& source_name, const std::string& source) const {
    write_file(scratch / source_name, source);
    output_of(compiler + Arguments{source_name, "-o", binary}, {.directory = scratch.path()});
  }
  void compile_keeper(const Arguments& compiler, const std::string& name = "keeper") const {
    compile(compiler + Arguments{"-O1", "-DKEEPER=" + name}, "keeper.c", kKeeperSource);
  }
  void record(const Arguments& arguments = {}) const {
    output_of(Arguments{binary} + arguments, preloaded(trace, with_stacks("all")));
  }
  [[nodiscard]] Json sites(const Arguments& arguments = {}, const Options& options = {}) const {
    return statreport_json(Arguments{"sites", "--json", trace} + arguments, options);
  }
  [[nodiscard]] std::string top_function(const Arguments& arguments = {}, const Options& options = {}) const {
    return at(sites(arguments, options), "sites.0.stack.0.function");
  }

  Scratch scratch;
  std::string binary = scratch / "subject";
  std::string trace = scratch / "trace";
};

void check_keeper_stack(const Json& report) {
  const Json& stack = at(report, "sites.0.stack");
  REQUIRE(stack.size() > 3);
  const std::vector<std::string> functions{"inner", "keeper", "main"};
  for (size_t i = 0; i < functions.size(); i++) {
    CHECK(stack[i]["function"] == functions[i]);
    CHECK(stack[i]["line"] == 3 + i);
    CHECK(stack[i]["inlined"] == (i == 0));
    CHECK(fs::path(stack[i]["file"].get<std::string>()).filename() == "keeper.c");
  }
}

}  // namespace

TEST_CASE("inlined frames have their own names and lines") {
  const Arguments compiler =
      GENERATE(Arguments{"gcc", "-g"}, Arguments{"gcc", "-gdwarf-4", "-gz", "-no-pie"},
               Arguments{"gcc", "-g", "-gsplit-dwarf"}, Arguments{"gcc", "-g", "-flto"});
  CAPTURE(compiler);
  const Subject subject;
  subject.compile_keeper(compiler);
  subject.record();
  check_keeper_stack(subject.sites());

  // clang writes no such section.
  output_of({"objcopy", "--remove-section=.debug_aranges", subject.binary});
  check_keeper_stack(subject.sites());
}

TEST_CASE("a rebuilt binary yields no name") {
  const std::string build_id = GENERATE("-Wl,--build-id", "-Wl,--build-id=none");
  const Subject subject;
  subject.compile_keeper({"gcc", build_id});
  subject.record();
  CHECK(subject.top_function() == "keeper");

  subject.compile_keeper({"gcc", "-g", build_id}, "other");
  CHECK(subject.top_function().starts_with("subject+0x"));
  CHECK(has_note(subject.sites(), "module_changed"));
}

TEST_CASE("a stripped frame shows module and offset, until its debug file is found") {
  const std::string build_id = GENERATE("-Wl,--build-id=0x0123456789abcdef", "-Wl,--build-id=none");
  const Subject subject;
  const Scratch elsewhere;
  // Exported names then lie on both sides of the stripped function.
  subject.compile_keeper({"gcc", "-g", "-rdynamic", build_id});
  output_of({"objcopy", "--only-keep-debug", subject.binary, elsewhere / "linked.debug"});
  output_of({"objcopy", "--strip-all", "--add-gnu-debuglink=" + elsewhere / "linked.debug", subject.binary});
  subject.record();
  CHECK(subject.top_function().starts_with("subject+0x"));
  CHECK(at(subject.sites(), "sites.0.stack.1.function") == "main");
  check_keeper_stack(subject.sites({"--debug-dir", elsewhere.path()}));

  SECTION("beside the binary") {
    fs::copy(elsewhere / "linked.debug", subject.scratch.path());
    check_keeper_stack(subject.sites());
  }
  SECTION("of another build") {
    const Subject other;
    other.compile_keeper({"gcc", "-g"}, "other");
    fs::copy(other.binary, subject.scratch / "linked.debug");
    CHECK(subject.top_function().starts_with("subject+0x"));
  }
}

TEST_CASE("a trace from another machine is read with a sysroot, a build id tree or debuginfod") {
  const Subject subject;
  const Scratch root;
  subject.compile_keeper({"gcc", "-g", "-Wl,--build-id=0x0123456789abcdef"});
  subject.record();
  const auto move_to = [&](const fs::path& path) {
    fs::create_directories(path.parent_path());
    fs::rename(subject.binary, path);
    CHECK(has_note(subject.sites(), "module_missing"));
  };
  SECTION("sysroot") {
    move_to(root.path() + subject.binary);
    check_keeper_stack(subject.sites({"--sysroot", root.path()}));
    CHECK(contains(statreport({"--sysroot", root.path(), subject.trace}).out, "inner (keeper.c:3)"));
  }
  SECTION("build id") {
    move_to(root / ".build-id/01/23456789abcdef.debug");
    check_keeper_stack(subject.sites({"--debug-dir", root.path()}));
  }
  SECTION("debuginfod, only when asked") {
    move_to(root / "buildid/0123456789abcdef/debuginfo");
    const Options server{
        .env = {{"DEBUGINFOD_URLS", "file://" + root.path()}, {"DEBUGINFOD_CACHE_PATH", root / "cache"}}};
    CHECK(subject.top_function({}, server).starts_with("subject+0x"));
    CHECK_FALSE(fs::exists(root / "cache"));
    check_keeper_stack(subject.sites({"--debuginfod"}, server));
  }
  SECTION("a pipe in the binary's place is not opened") {
    move_to(root / "away");
    REQUIRE(mkfifo(subject.binary.c_str(), 0600) == 0);
    CHECK(subject.top_function().starts_with("subject+0x"));
  }
}

TEST_CASE("libraries that were unloaded keep their names, even from one address") {
  const Subject subject;
  for (const std::string name : {"first", "later"}) {
    subject.compile({"gcc", "-g", "-shared", "-fPIC", "-DKEEPER=" + name}, "plugin.c",
                    "#include <stdlib.h>\n"
                    "static void* KEEPER(int bytes) { return malloc(bytes); }\n"
                    "void* enter(int bytes) { return KEEPER(bytes); }\n");
    fs::rename(subject.binary, subject.scratch / name);
  }
  subject.compile({"gcc"}, "host.c", R"(#include <dlfcn.h>
int main(int argc, char** argv) {
  for (int i = 1; i < argc; i++) {
    void* plugin = dlopen(argv[i], RTLD_NOW);
    ((void* (*)(int))dlsym(plugin, "enter"))(i * 100000);
    dlclose(plugin);
  }
})");
  subject.record({subject.scratch / "first", subject.scratch / "later"});
  auto sums = by_function(subject.sites(), "live_at_end_bytes");
  CHECK(sums["first"] == 100'000);
  CHECK(sums["later"] == 200'000);
}

TEST_CASE("C++ names are demangled, and the standard library is skipped") {
  const Arguments compiler = GENERATE(Arguments{"g++", "-g", "-O2"}, Arguments{"g++", "-O0"});
  const Subject subject;
  subject.compile(compiler, "cache.cpp", R"(#include <vector>
namespace core { namespace {
struct Cache {
  std::vector<int> items;
  __attribute__((always_inline)) void grow(int count) { items.resize(count); }
  __attribute__((noinline)) void insert(int count) { grow(count); items[0] = 1; }
};
} }
int main(int argc, char**) { core::Cache().insert(argc * 1000000); })");
  subject.record();
  CHECK(subject.top_function() == (compiler[1] == "-g" ? "core::(anonymous namespace)::Cache::grow"
                                                       : "core::(anonymous namespace)::Cache::insert"));
  CHECK(subject.top_function({"--skip", "Cache::*"}) == "main");
  CHECK(contains(subject.top_function({"--no-skip"}), "new_allocator<int>::allocate"));
}

TEST_CASE("symbols lose their mangling and their compiler's suffixes") {
  CHECK(demangle("_ZN5Cache6insertEi.cold").name == "Cache::insert");
  CHECK(demangle("parse.constprop.0.isra.0").name == "parse");
  CHECK(demangle("_Z6renderB5cxx11v").name == "render");
  CHECK(demangle("fopen@@GLIBC_2.2.5").name == "fopen");
  CHECK(demangle("_ZN4demo14Table$LT$T$GT$4fill17h0123456789abcdefE").name == "demo::Table<T>::fill");
  CHECK(demangle("_RNvCs1234_4demo4fill").name == "demo::fill");
  CHECK(without_template_arguments("Map<int, Box<char> >::operator<<") == "Map<>::operator<<");
}

TEST_CASE("clang's, dwz's and rustc's debug information is understood", "[heavy]") {
  const Subject subject;
  SECTION("clang") {
    subject.compile_keeper({"clang", "-g"});
    subject.record();
    check_keeper_stack(subject.sites());
  }
  SECTION("dwz") {
    const Scratch debug;
    subject.compile_keeper({"gcc", "-g"});
    fs::copy(subject.binary, subject.scratch / "twin");
    output_of({"dwz", "-m", debug / "common", "-M", "/usr/lib/debug/.dwz/common", subject.binary,
               subject.scratch / "twin"});
    subject.record();
    check_keeper_stack(subject.sites({"--debug-dir", debug.path()}));
  }
  SECTION("rustc") {
    const std::string flag = GENERATE("-g", "-Copt-level=2");
    subject.compile({"rustc", flag}, "demo.rs", R"(
#[inline(never)]
fn fill(count: usize) -> Vec<usize> { let mut all = Vec::new(); for i in 0..count { all.push(i) } all }
fn main() { println!("{}", fill(std::env::args().count() * 100000).len()) })");
    subject.record();
    CHECK(subject.top_function() == "demo::fill");
  }
}

}  // namespace libstat::test
