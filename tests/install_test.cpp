// Installing, packaging, the manual page and completion. Nothing here changes the machine's own files.
#include <fmt/ranges.h>
#include <unistd.h>

#include "tests/support/test.h"

namespace libstat::test {
namespace {

// Installs what is built, whatever flags it was built with.
Arguments make_command() {
  return {"env",
          "MAKEFLAGS=",
          "make",
          "--silent",
          "--old-file=all",
          "-C",
          source_path(""),
          "BUILD=" + build_path(".")};
}

const Arguments kAsNobody{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"};

Arguments as_ordinary_user() {
  return geteuid() == 0 ? kAsNobody : Arguments{};
}

Arguments as_root() {
  return geteuid() == 0 ? Arguments{} : Arguments{"sudo", "--non-interactive"};
}

std::set<std::string> completions(const Arguments& words) {
  const std::string script = R"(source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
      _statreport "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; printf '%s\n' "${COMPREPLY[@]}")";
  const Arguments lines = lines_of(output_of(
      Arguments{"bash", "-c", script, source_path("scripts/packaging/completion.bash"), statreport_path()} +
      words));
  return {lines.begin(), lines.end()};
}

// Copies a program into `root`, with the loader and the libraries that it needs.
void copy_with_libraries(const std::string& path, const Scratch& root) {
  std::filesystem::copy(path, root.path());
  const std::string script = R"sh(cp --parents $(ldd "$0" | grep -o '/[^ ]*') "$1")sh";
  output_of({"sh", "-c", script, path, root.path()});
}

}  // namespace

TEST_CASE("an installed tree can be moved, and works for an ordinary user outside the checkout") {
  const Scratch scratch;
  std::filesystem::permissions(scratch.path(), std::filesystem::perms::all);
  output_of(make_command() + Arguments{"install", "DESTDIR=" + scratch / "a stage", "PREFIX=/opt/libstat"});
  std::filesystem::rename(scratch / "a stage/opt/libstat", scratch / "moved");

  const Outcome outcome = run(
      as_ordinary_user() + Arguments{scratch / "moved/bin/statreport", "run", "--", "cat", "/proc/self/maps"},
      {.directory = scratch.path()});
  CHECK(outcome.status == 0);
  CHECK(contains(outcome.out, scratch / "moved/lib/libstat.so"));
  CHECK(contains(outcome.err, "bytes allocated in the heap"));
  CHECK(Json::parse(read_file(scratch / "moved/share/libstat/statreport.schema.json")).contains("$schema"));
}

TEST_CASE("uninstall removes what install added, and nothing else") {
  const Scratch stage;
  std::filesystem::create_directories(stage / "usr/local/bin");
  write_file(stage / "usr/local/bin/other", "");
  output_of(make_command() + Arguments{"install", "DESTDIR=" + stage.path()});
  CHECK(std::filesystem::exists(stage / "usr/local/lib/libstat.so"));
  output_of(make_command() + Arguments{"uninstall", "DESTDIR=" + stage.path()});
  CHECK(output_of({"find", stage.path(), "!", "-type", "d"}) == stage / "usr/local/bin/other\n");
}

TEST_CASE("the tarball reads and records in a root that holds only the program", "[heavy]") {
  output_of(make_command() + Arguments{"--old-file=" + build_path(".") + "/statreport", "dist"});
  const Scratch root;
  const Scratch sources;
  output_of({"sh", "-c", R"(mkdir opt && tar -C opt --strip-components=1 -xf "$0"/libstat-*.tar.*)",
             build_path(".")},
            {.directory = root.path()});
  write_file(sources / "keeper.c",
             "#include <stdlib.h>\n"
             "void* keep(void) { return malloc(5000000); }\n"
             "int main(void) { return keep() == 0; }\n");
  output_of({"gcc", "-g", "keeper.c", "-o", "keeper"}, {.directory = sources.path()});
  const Arguments inside =
      as_root() + Arguments{"unshare", "--root", root.path(), "--wd", "/", "opt/bin/statreport"};

  // Not even a C library is there yet.
  output_of({sources / "keeper"}, preloaded(root / "outside.bin"));
  std::filesystem::copy(sources / "keeper", root / "copy");
  CHECK(contains(output_of(inside + Arguments{"--debug-dir", "/", "outside.bin"}), "keep (keeper.c:2)"));
  CHECK(contains(run(inside + Arguments{"--debuginfod", "outside.bin"}).err, "debuginfod-find"));

  copy_with_libraries(sources / "keeper", root);
  for (const Arguments& options : {Arguments{}, Arguments{"--allocator", "glibc"}}) {
    const Outcome outcome = run(inside + Arguments{"run"} + options + Arguments{"--", "/keeper"});
    INFO(outcome.err);
    CHECK(outcome.status == 0);
    CHECK(contains(outcome.err, "5,000,000 bytes allocated in the heap"));
    CHECK(contains(outcome.err, "keep (keeper.c:2)"));
  }
}

TEST_CASE("set-up forbids apt to remove a package, and asks for none that conflicts with libc++-dev") {
  const Scratch tools;
  // On this PATH nothing is installed, and apt only prints what it is asked.
  for (const auto& [name, body] :
       {std::pair{"dpkg-query", "exit 1"}, {"apt-get", "echo \"$@\""}, {"sudo", "\"$@\""}}) {
    write_file(tools / name, fmt::format("#!/bin/sh\n{}\n", body));
    std::filesystem::permissions(tools / name, std::filesystem::perms::owner_all);
  }
  const std::string request = lines_of(output_of({source_path("scripts/install-packages.sh"), "build", "test",
                                                  "heavy", "lint", "bench"},
                                                 {.env = {{"PATH", tools.path() + ":/usr/bin:/bin"}}}))
                                  .back();
  CHECK(request.starts_with("install "));
  CHECK(contains(request, " --no-remove "));
  CHECK_FALSE(contains(request, "libunwind-dev"));
}

TEST_CASE("completion offers commands, their options, and an option's choices") {
  CHECK(completions({"si"}) == std::set<std::string>{"sites", "sizes"});
  CHECK(completions({"--js"}) == std::set<std::string>{"--json"});
  CHECK(completions({"run", "--no-c"}) == std::set<std::string>{"--no-children"});
  CHECK(completions({"export", "--format", "p"}) == std::set<std::string>{"perfetto", "pprof"});
  CHECK(completions({"run", "--", "bas"}).contains("bash"));
}

TEST_CASE("the manual page renders without a warning, and has every command", "[heavy]") {
  const std::string source = output_of({source_path("scripts/packaging/man-page.sh"), statreport_path()});
  const Outcome page = run({"man", "--warnings", "-l", "-"}, {.env = {{"MANWIDTH", "200"}}, .input = source});
  CHECK(page.err.empty());
  for (const std::string& command : completions({""}))
    CHECK(contains(page.out, "   statreport " + command + "\n"));
  CHECK(contains(page.out, "--no-children"));
}

TEST_CASE("after a default install, and from the package, the bare library name works until removal",
          "[heavy]") {
  const auto [install, remove] = GENERATE(
      table<std::string, std::string>({{R"("$@" install)", R"("$@" uninstall)"},
                                       {R"(dpkg -i "$BUILT"/libstat_*.deb)", "dpkg --purge libstat"}}));
  // Before becoming root, who must leave no files in the build directory.
  if (install.starts_with("dpkg")) output_of(make_command() + Arguments{"deb"});
  // The overlays take every change, and go with the namespace.
  const std::string script = R"(
      mount -t tmpfs tmpfs "$PWD" && cd "$PWD"
      for tree in usr etc var; do
        mkdir $tree $tree.work
        mount -t overlay -o lowerdir=/$tree,upperdir=$tree,workdir=$tree.work overlay /$tree
      done
      { )" + install + R"(; } >&2
      $AS_NOBODY sh -ec 'LD_PRELOAD=libstat.so ls >/dev/null; statreport trace.bin; statreport run -- true'
      )" + remove + R"( >&2
      ! command -v statreport && ! /sbin/ldconfig -p | grep libstat.so)";
  const Scratch scratch;
  const Arguments settings{"env", "BUILT=" + build_path("."),
                           fmt::format("AS_NOBODY={}", fmt::join(kAsNobody, " ")),
                           "PATH=/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin"};
  const Outcome outcome =
      run(as_root() + settings + Arguments{"unshare", "-m", "sh", "-ec", script, "sh"} + make_command(),
          {.directory = scratch.path()});
  INFO(outcome.err);
  CHECK(outcome.status == 0);
  CHECK(contains(outcome.out, "bytes allocated in the heap"));
}

}  // namespace libstat::test
