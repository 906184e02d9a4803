BUILD ?= build
CXXFLAGS ?= -O2
WARNINGS := -Wall -Wextra $(if $(WERROR),-Werror)
COMMON := -std=c++20 -I. $(WARNINGS) -MMD -MP

# A -j on the command line overrides this. Goals such as `clean all` have to run in order.
ifeq ($(MAKELEVEL)$(filter -j%,$(MAKEFLAGS))$(filter clean,$(MAKECMDGOALS)),0)
MAKEFLAGS += -j$(shell nproc)
endif
MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:

REPORTER_SOURCES := $(sort $(shell find reporter -name '*.cpp'))
REPORTER_OBJECTS := $(REPORTER_SOURCES:%.cpp=$(BUILD)/%.o)
REPORTER_LIBS := -lfmt -ldw -lelf -liberty -lz -lzstd

all: $(BUILD)/libstat.so $(BUILD)/statreport ## Build the shim and the reporter

include shim/shim.mk reporter/assets.mk tests/tests.mk tests/fuzz/fuzz.mk
include scripts/lint.mk scripts/bench/bench.mk scripts/packaging/install.mk

$(BUILD)/reporter/%.o: reporter/%.cpp
	@mkdir -p $(@D)
	$(CXX) $(COMMON) $(CPPFLAGS) $(CXXFLAGS) -c $< -o $@

# The shim stays out of any program that exports libstat_do_not_record.
$(BUILD)/statreport: $(REPORTER_OBJECTS)
	$(CXX) $(CXXFLAGS) $(LDFLAGS) -Wl,--export-dynamic-symbol=libstat_do_not_record $^ $(REPORTER_LIBS) -o $@

clean: ## Remove everything that was built
	rm -rf $(BUILD)

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(filter-out %.d,$(MAKEFILE_LIST)) | expand -t 17

-include $(REPORTER_OBJECTS:.o=.d)
.PHONY: all clean help
