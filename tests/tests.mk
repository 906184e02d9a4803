# Each tests/NAME_test.cpp becomes an executable of its own. See tests/README.md.
ONLY ?= $(patsubst tests/%_test.cpp,%,$(sort $(wildcard tests/*_test.cpp)))
TESTS := $(ONLY:%=$(BUILD)/tests/%_test)
SUPPORT_OBJECTS := $(patsubst %.cpp,$(BUILD)/%.o,$(wildcard tests/support/*.cpp))
TEST_FLAGS = $(COMMON) $(CPPFLAGS) $(filter-out -O%,$(CXXFLAGS)) -O0 $(shell pkg-config --cflags catch2)
CATCH_LIBS = $(if $(filter 2.%,$(shell pkg-config --modversion catch2)),-lCatch2WithMain,\
  $(shell pkg-config --libs-only-L catch2) -lCatch2Main -lCatch2)

# Precompiling Catch2 and nlohmann-json saves some seconds on each file. ccache needs leave to cache the result.
PRECOMPILED := $(BUILD)/tests/precompiled.h
export CCACHE_SLOPPINESS := pch_defines,time_macros,include_file_mtime,include_file_ctime

$(PRECOMPILED).gch: tests/support/libraries.h
	@mkdir -p $(@D)
	echo '#include "$<"' > $(PRECOMPILED)
	$(CXX) $(TEST_FLAGS) -x c++-header -c $(PRECOMPILED) -o $@

$(BUILD)/tests/%_test.o: tests/%_test.cpp $(PRECOMPILED).gch
	$(CXX) $(TEST_FLAGS) -include $(PRECOMPILED) -fpch-preprocess -c $< -o $@

$(BUILD)/tests/support/paths.o: private TEST_FLAGS += -DLIBSTAT_SOURCE_DIR='"$(CURDIR)"'
$(BUILD)/tests/support/%.o: tests/support/%.cpp $(PRECOMPILED).gch
	@mkdir -p $(@D)
	$(CXX) $(TEST_FLAGS) -include $(PRECOMPILED) -fpch-preprocess -c $< -o $@

$(BUILD)/tests/reporter.a: $(filter-out %/main.o,$(REPORTER_OBJECTS))
	@mkdir -p $(@D) && rm -f $@
	@$(AR) qcsT $@ $^

$(BUILD)/tests/%_test: $(BUILD)/tests/%_test.o $(SUPPORT_OBJECTS) $(BUILD)/tests/reporter.a
	$(CXX) $(CXXFLAGS) $(LDFLAGS) $^ $(CATCH_LIBS) $(REPORTER_LIBS) -o $@

# The programs that tests run. Their header comments say how each is built.
PROGRAM_SOURCES := $(wildcard $(foreach dir,programs hazards,tests/$(dir)/*.c tests/$(dir)/*.cpp))
programs_matching = $(addprefix $(BUILD)/,$(basename $(shell grep $(1) $(PROGRAM_SOURCES))))
PROGRAMS := $(call programs_matching,-L '^// plugin: only') \
  $(addsuffix .so,$(call programs_matching,-l '^// plugin: '))
PROGRAM_FLAGS = -I. $(WARNINGS) -MMD -MP -MF $@.d -O1 -g -fno-builtin $< -o $@ \
  $(if $(filter %.so,$@),-DPLUGIN -shared -fPIC) $(shell sed -n 's|^// build:||p' $<)

$(BUILD)/tests/%: tests/%.c
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS)
$(BUILD)/tests/%.so: tests/%.c
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS)
$(filter $(patsubst %.cpp,$(BUILD)/%,$(PROGRAM_SOURCES)),$(PROGRAMS)): $(BUILD)/tests/%: tests/%.cpp
	@mkdir -p $(@D)
	$(CXX) -std=c++20 $(PROGRAM_FLAGS)
$(BUILD)/tests/%.so: tests/%.cpp
	@mkdir -p $(@D)
	$(CXX) -std=c++20 $(PROGRAM_FLAGS)

test-build: all $(TESTS) $(PROGRAMS)

test: test-build ## Run the light tests (ONLY=heap picks a file, FILTER='*slop*' picks cases)
	@scripts/run-tests.sh '~[heavy]$(FILTER)' $(TESTS)

test-heavy: test-build ## Run the tests against heavy outside programs
	@scripts/run-tests.sh '[heavy]$(FILTER)' $(TESTS)

test-all: test-build ## Run the light and the heavy tests, and skip nothing
	@CI=1 scripts/run-tests.sh '$(or $(FILTER),*)' $(TESTS)

-include $(wildcard $(addprefix $(BUILD)/tests/,*_test.d support/*.d programs/*.d hazards/*.d))
.SECONDARY: $(TESTS:=.o) $(SUPPORT_OBJECTS)
.PHONY: test-build test test-heavy test-all
