BUILD ?= build
CXXFLAGS ?= -O2
WARNINGS := -Wall -Wextra
COMMON := -std=c++20 -I. $(WARNINGS) -MMD -MP

REPORTER_SOURCES := $(sort $(shell find reporter -name '*.cpp'))
REPORTER_OBJECTS := $(REPORTER_SOURCES:%.cpp=$(BUILD)/%.o)
REPORTER_LIBS := -lfmt -ldw -lelf -lz

all: $(BUILD)/libstat.so $(BUILD)/statreport ## Build the shim and the reporter

-include shim/shim.mk reporter/assets.mk

$(BUILD)/reporter/%.o: reporter/%.cpp
	@mkdir -p $(@D)
	$(CXX) $(COMMON) $(CPPFLAGS) $(CXXFLAGS) -c $< -o $@

$(BUILD)/statreport: $(REPORTER_OBJECTS)
	$(CXX) $(CXXFLAGS) $(LDFLAGS) $^ $(REPORTER_LIBS) -o $@

-include $(REPORTER_OBJECTS:.o=.d)
.PHONY: all
