# `make lint` runs every lint-* target, and each can be run alone.
FORMATTED = $(shell find shim reporter tests scripts -name '*.[ch]' -o -name '*.cpp')
TIDY := clang-tidy --quiet --config-file=.clang-tidy
TIDY_FLAGS := -I. -Wall -Wextra -fno-caret-diagnostics

# Library headers take most of clang-tidy's time, so it reads each part as one unit.
UNIT_shim = $(sort $(shell find shim -name '*.cpp'))
UNIT_reporter = $(REPORTER_SOURCES)
UNIT_tests = $(wildcard tests/support/*.cpp tests/*_test.cpp tests/fuzz/*.cpp)

$(BUILD)/lint/%.cpp: FORCE
	@mkdir -p $(@D)
	@printf '#include "%s"\n' $(UNIT_$*) > $@

lint: lint-reporter lint-tests lint-shim lint-programs lint-format lint-scripts ## Lint everything (or one part: lint-reporter, -shim, -tests, -programs, -format, -scripts)

lint-shim: $(BUILD)/lint/shim.cpp
	$(TIDY) $< -- $(TIDY_FLAGS) -std=c++20 $(SHIM_FLAGS) -Wno-ignored-optimization-argument -Qunused-arguments

lint-reporter lint-tests: lint-%: $(BUILD)/lint/%.cpp
	$(TIDY) $< -- $(TIDY_FLAGS) -std=c++20 $(CPPFLAGS) -DLIBSTAT_SOURCE_DIR='"."'

# These programs each have their own main, and some a plugin's half as well.
LINTED_PROGRAMS = $(PROGRAM_SOURCES) $(wildcard scripts/bench/programs/*.c*)
tidy_programs = $(TIDY) $(filter %.c,$(1)) -- $(TIDY_FLAGS) $(2) && \
  $(TIDY) $(filter %.cpp,$(1)) -- $(TIDY_FLAGS) $(2) -std=c++20 -fsized-deallocation
lint-programs:
	@$(call tidy_programs,$(LINTED_PROGRAMS))
	@$(call tidy_programs,$(shell grep -l 'def PLUGIN' $(PROGRAM_SOURCES)),-DPLUGIN)

lint-format:
	@clang-format --dry-run --Werror $(FORMATTED)

lint-scripts:
	shellcheck -x .ci/run $(shell find scripts tests -name '*.sh' -o -name '*.bash')
	mypy --strict --cache-dir=$(BUILD)/lint/mypy $(wildcard scripts/*.py scripts/bench/*.py)

# The reporter is built as one unit without optimisation, which takes a fraction of the time.
CLANG_BUILD := $(BUILD)/clang
check-clang: $(BUILD)/lint/reporter.cpp $(PAGE).o ## Check that clang builds a working shim and reporter
	$(MAKE) BUILD=$(CLANG_BUILD) CXX=clang++ $(CLANG_BUILD)/libstat.so
	clang++ -std=c++20 -I. $(WARNINGS) $(CPPFLAGS) $^ $(REPORTER_LIBS) -o $(CLANG_BUILD)/statreport
	$(CLANG_BUILD)/statreport run -o $(CLANG_BUILD)/trace.bin -- ls / 2>&1 | grep 'bytes allocated in the heap'

format: ## Format the C and C++ sources
	@clang-format -i $(FORMATTED)

FORCE:
.PHONY: lint lint-shim lint-reporter lint-tests lint-programs lint-format lint-scripts check-clang format FORCE
