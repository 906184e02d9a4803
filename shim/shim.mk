SHIM_SOURCES := $(sort $(shell find shim -name '*.cpp'))
SHIM_OBJECTS := $(SHIM_SOURCES:%.cpp=$(BUILD)/%.o)
SHIM_VERSION_SCRIPT := $(wildcard shim/platform/$(firstword $(subst -, ,$(shell $(CXX) -dumpmachine))).map)

# These follow CXXFLAGS because the shim is wrong without them: some hooks must end in tail calls, and
# exceptions and cancellation unwind through the others.
SHIM_FLAGS := -O2 -fPIC -fvisibility=hidden -ftls-model=initial-exec -fno-plt -fno-exceptions -fno-rtti \
	-fasynchronous-unwind-tables -fno-threadsafe-statics -fno-stack-protector -fomit-frame-pointer \
	-fcf-protection=none -fno-lto -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS -ffunction-sections -fdata-sections
# Saves GCC a move on the hot path. Clang has no such pass.
$(BUILD)/shim/hooks/malloc.o: SHIM_FLAGS += $(if $(findstring clang,$(shell $(CXX) --version)),,-frename-registers)
# No libstdc++, whose start-up would show in a C program's figures. GCC's unwinder is a private copy.
# Fewer segments and sorted variables (see LIBSTAT_BUFFER) make each process start sooner.
SHIM_LDFLAGS := -shared -nodefaultlibs -Wl,-soname,libstat.so,-z,now,-z,defs,-z,nodelete,-z,noseparate-code,-Bsymbolic \
	-Wl,--sort-section=alignment,--gc-sections,--exclude-libs,ALL,--wrap=_Unwind_Find_FDE,--wrap=_dl_find_object \
	-Wl,-T,shim/platform/writable_versions.ld $(SHIM_VERSION_SCRIPT:%=-Wl,--version-script=%)

$(BUILD)/shim/%.o: shim/%.cpp
	@mkdir -p $(@D)
	$(CXX) $(COMMON) $(CPPFLAGS) $(CXXFLAGS) $(SHIM_FLAGS) -c $< -o $@

# Stands in for libc at the link. musl's loader takes that name for its own.
$(BUILD)/shim/imports.so: shim/platform/imports.c
	@mkdir -p $(@D)
	$(CXX) -x c -shared -fPIC -nostdlib -Wl,-soname,libc.so.6 $< -o $@

$(BUILD)/libstat.so: $(SHIM_OBJECTS) $(SHIM_VERSION_SCRIPT) $(BUILD)/shim/imports.so shim/platform/writable_versions.ld
	$(CXX) $(LDFLAGS) $(SHIM_LDFLAGS) $(SHIM_OBJECTS) -lgcc_eh -lgcc $(BUILD)/shim/imports.so -o $@

-include $(SHIM_OBJECTS:.o=.d)
