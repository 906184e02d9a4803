BENCH_PROGRAMS := $(addprefix $(BUILD)/bench/,$(basename $(notdir $(wildcard scripts/bench/programs/*))))
BENCH_FLAGS := $(WARNINGS) -O2 -fno-builtin -pthread

$(BUILD)/bench/%: scripts/bench/programs/%.c
	@mkdir -p $(@D)
	$(CC) $(BENCH_FLAGS) $< -o $@

$(BUILD)/bench/%: scripts/bench/programs/%.cpp
	@mkdir -p $(@D)
	$(CXX) -std=c++20 $(BENCH_FLAGS) $< -o $@

bench: all $(BENCH_PROGRAMS) ## Run the benchmark, after `scripts/install-packages.sh bench` (ARGS=--help)
	@MAKEFLAGS= python3 -B scripts/bench/main.py --build $(BUILD) $(ARGS)

.PHONY: bench
