// Names for addresses, in programs that are compiled, stripped and moved here.
#include <sys/stat.h>

#include "reporter/symbols/demangle.h"
#include "reporter/symbols/frame.h"
#include "reporter/symbols/wrappers.h"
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

// The message of a note, or nothing.
std::string note_in(const Json& report, const std::string& code) {
  for (const Json& note : report.at("notes")) {
    if (note.at("code") == code) return note.at("message");
  }
  return "";
}

// Two units, so that the second lies at an offset in every section that they share. The call in the loop is
// inlined in pieces, which takes a list of ranges.
void compile_shelf(const Subject& subject, const Arguments& compiler) {
  const std::string source = R"(#include <vector>
void FILL(std::vector<long>& shelf, long count) {
  for (long i = 0; i < count; i++) shelf.push_back(i);
}
)";
  for (const std::string name : {"unused", "fill"}) {
    write_file(subject.scratch / (name + ".cpp"), source);
    output_of(compiler + Arguments{"-O2", "-DFILL=" + name, "-c", name + ".cpp"},
              {.directory = subject.scratch.path()});
  }
  subject.compile({"g++", "unused.o", "fill.o"}, "main.cpp", R"(#include <vector>
void fill(std::vector<long>& shelf, long count);
int main() { std::vector<long> shelf; fill(shelf, 100000); })");
}

bool is_skipped(const std::string& symbol) {
  const Demangled demangled = demangle(symbol);
  Frame frame;
  frame.function = demangled.name;
  frame.rust_library = demangled.rust_library;
  return is_known_wrapper(frame);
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

TEST_CASE("compressed debug sections are read, in the binary or in its debug file") {
  const std::string method = GENERATE("zstd", "zlib-gnu");
  const Subject subject;
  subject.compile_keeper({"gcc", "-g", "-Wl,--compress-debug-sections=" + method});
  subject.record();
  check_keeper_stack(subject.sites());

  output_of({"objcopy", "--only-keep-debug", "--compress-debug-sections=" + method, subject.binary,
             subject.binary + ".debug"});
  output_of({"strip", subject.binary});
  check_keeper_stack(subject.sites());
}

TEST_CASE("a discarded function lends no lines to live code") {
  const Arguments flags =
      GENERATE(Arguments{"-g"}, Arguments{"-gdwarf-4", "-fuse-ld=gold"}, Arguments{"-g", "-gdwarf64", "-gz"});
  CAPTURE(flags);
  // It is long enough to reach from address 0 past all the rest.
  std::string source = std::string(kKeeperSource) + "void discarded(void) {\n";
  for (int i = 0; i < 1500; i++) source += "  sink = 0;\n";
  const Subject subject;
  subject.compile(Arguments{"gcc", "-DKEEPER=keeper", "-ffunction-sections", "-Wl,--gc-sections"} + flags,
                  "keeper.c", source + "}\n");
  subject.record();
  check_keeper_stack(subject.sites());
}

TEST_CASE("split DWARF is found in a package or a moved file, and its absence gives no wrong name") {
  const Subject subject;
  const Scratch elsewhere;
  compile_shelf(subject, {"g++", "-gdwarf-4", "-gsplit-dwarf"});
  subject.record();
  const Json whole = at(subject.sites(), "sites.0");
  CHECK(at(whole, "stack.0.function") == "fill");
  CHECK(at(whole, "stack.0.line") == 3);
  CHECK(at(whole, "wrappers").size() > 3);

  output_of({"dwp", "-o", elsewhere / "package", "unused.dwo", "fill.dwo"},
            {.directory = subject.scratch.path()});
  for (const char* name : {"unused.dwo", "fill.dwo"}) fs::rename(subject.scratch / name, elsewhere / name);
  CHECK(at(subject.sites({"--debug-dir", elsewhere.path()}), "sites.0") == whole);

  fs::copy(elsewhere / "unused.dwo", subject.scratch / "fill.dwo");
  const Json without = subject.sites();
  CHECK(at(without, "sites.0.stack.0.function") == "fill");
  CHECK(at(without, "sites.0.stack.0.line").is_null());
  CHECK(contains(note_in(without, "debug_info_missing"), "subject.dwp"));

  fs::rename(elsewhere / "package", subject.binary + ".dwp");
  CHECK(at(subject.sites(), "sites.0") == whole);

  fs::resize_file(subject.binary + ".dwp", fs::file_size(subject.binary + ".dwp") / 2);
  CHECK(subject.top_function() == "fill");
}

TEST_CASE("a binary that is replaced while it runs keeps its names, if the build is the same") {
  const Subject subject;
  const std::string source = R"(#include <stdio.h>
#include <stdlib.h>
void* KEEPER(void) { return malloc(1000000); }
int main(int argc, char** argv) { return rename(argv[1], argv[0]) || !KEEPER(); })";
  const std::string update = subject.scratch / "update";
  const std::string name = GENERATE("keeper", "other");
  subject.compile({"gcc", "-g", "-DKEEPER=" + name}, "keeper.c", source);
  fs::rename(subject.binary, update);
  subject.compile({"gcc", "-g", "-DKEEPER=keeper"}, "keeper.c", source);
  subject.record({update});
  const Json report = subject.sites();
  CHECK(at(report, "sites.0.stack.0.module") == subject.binary);
  CHECK(subject.top_function().starts_with(name == "keeper" ? "keeper" : "subject+0x"));
  CHECK(has_note(report, "module_changed") == (name == "other"));
}

TEST_CASE("a wrapper's stripped inner frames are skipped with it, but a callback is not") {
  const Subject subject;
  subject.compile({"g++", "-rdynamic", "-s"}, "pool.cpp", R"(#include <stdlib.h>
static void* carve(int bytes) { return malloc(bytes); }
static void* refill(int bytes) { return carve(bytes); }
extern "C" void* xmalloc(int bytes) { return refill(bytes); }
void* pool_take(int bytes) { return refill(bytes); }
namespace std { void* call(void* (*function)(int)) { return function(100000); } }
void large() { xmalloc(300000); }
void medium() { pool_take(200000); }
int main() { large(); medium(); std::call(carve); })");
  subject.record();
  const Json report = subject.sites({"--skip", "pool_take"});
  CHECK(at(report, "sites.0.stack.0.function") == "large");
  CHECK(at(report, "sites.1.stack.0.function") == "medium");
  CHECK(at(report, "sites.2.stack.1.function") == "std::call");
  CHECK(subject.top_function({"--no-skip"}).starts_with("subject+0x"));
}

TEST_CASE("a note says what would bring the missing names") {
  const Subject subject;
  const auto advice = [&] { return note_in(subject.sites(), "debug_info_missing"); };
  subject.compile_keeper({"gcc"});
  subject.record();
  CHECK(contains(advice(), "subject (build it with -g)"));

  subject.compile_keeper({"gcc", "-g"});
  subject.record();
  CHECK(advice().empty());

  const Scratch elsewhere;
  output_of({"objcopy", "--only-keep-debug", subject.binary, elsewhere / "linked.debug"});
  output_of({"strip", subject.binary});
  CHECK(contains(advice(), "unstripped build"));
  output_of({"objcopy", "--add-gnu-debuglink=" + elsewhere / "linked.debug", subject.binary});
  CHECK(contains(advice(), "give linked.debug with --debug-dir"));

  const Json sort = Recording({"sort", "/dev/null"}, with_stacks("all")).json({"sites"});
  const bool is_installed = !at(sort, "sites.0.stack.0.line").is_null();
  CHECK(contains(note_in(sort, "debug_info_missing"), "sort (install coreutils-dbgsym)") != is_installed);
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

TEST_CASE("a C++ symbol of thousands of bytes is demangled") {
  const std::string name(3000, 'x');
  CHECK(demangle("_Z3000" + name + "v").name == name);
}

TEST_CASE("Rust names outside ASCII are decoded in both manglings") {
  CHECK(demangle("_ZN4demo22gr$uf6$$udf$e$LT$T$GT$17h0123456789abcdefE").name == "demo::größe<T>");
  CHECK(demangle("_ZN4demo15_$u8868$$u683c$17h0123456789abcdefE.llvm.123").name == "demo::表格");
  CHECK(demangle("_RNvCs1234_4demou9gre_6ka8i").name == "demo::größe");
}

TEST_CASE("a Rust function is skipped if the standard library defines it") {
  const auto legacy = [](const std::string& type, const std::string& trait) {
    const std::string impl = "_$LT$" + type + "$u20$as$u20$" + trait + "$GT$";
    return "_ZN" + std::to_string(impl.size()) + impl + "3run17h0123456789abcdefE";
  };
  CHECK(is_skipped(legacy("u16", "alloc..vec..SpecFromElem")));
  CHECK(is_skipped(legacy("$RF$mut$u20$alloc..string..String", "core..fmt..Write")));
  CHECK_FALSE(is_skipped(legacy("alloc..vec..Vec$LT$T$GT$", "demo..Grow")));
  CHECK_FALSE(is_skipped(legacy("$RF$demo..Table", "core..clone..Clone")));

  // <str>::to_uppercase, in alloc.
  CHECK(is_skipped("_RNvMs0_NtCs12_5alloc3stre12to_uppercase"));
  // <demo::Rows as core::Iterator>::collect: the trait's default method, and then the crate's own.
  CHECK(is_skipped("_RNvYNtCs34_4demo4RowsNtCs56_4core8Iterator7collect"));
  CHECK_FALSE(is_skipped("_RNvXCs34_4demoNtCs34_4demo4RowsNtCs56_4core8Iterator7collect"));
}

TEST_CASE("Rust's own function is blamed in either mangling, without debug information", "[heavy]") {
  const Arguments flags = GENERATE(Arguments{"-Cstrip=debuginfo"},
                                   Arguments{"-Cstrip=debuginfo", "-Csymbol-mangling-version=v0"});
  CAPTURE(flags);
  const Subject subject;
  subject.compile(Arguments{"rustc"} + flags, "demo.rs", R"(
fn größe() -> Vec<u16> { vec![0; 4000000] }
fn shout() -> String { std::str::from_utf8(&TEXT).unwrap().to_uppercase() }
static TEXT: [u8; 100000] = [0; 100000];
fn main() { let _kept = (größe(), shout()); })");
  subject.record();
  CHECK(subject.top_function() == "demo::größe");
  CHECK(at(subject.sites(), "sites.1.stack.0.function") == "demo::shout");
}

TEST_CASE("clang's split DWARF 5 reads the same from a package", "[heavy]") {
  const Subject subject;
  compile_shelf(subject, {"clang++", "-gdwarf-5", "-gsplit-dwarf"});
  subject.record();
  const Json whole = at(subject.sites(), "sites.0");
  CHECK(at(whole, "stack.0.function") == "fill");
  CHECK(at(whole, "stack.0.line") == 3);
  output_of({"sh", "-c", "llvm-dwp -o subject.dwp unused.dwo fill.dwo && rm *.dwo"},
            {.directory = subject.scratch.path()});
  CHECK(at(subject.sites(), "sites.0") == whole);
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
