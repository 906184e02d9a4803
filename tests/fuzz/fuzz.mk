# The reader, the model and the tables under ASan and UBSan. They build as one unit, which is quicker, and the
# rest of the reporter is linked as it is.
FUZZ := $(BUILD)/fuzz
FUZZ_SECONDS ?= 120
SANITIZED := $(wildcard reporter/read/*.cpp reporter/model/*.cpp) \
  $(filter-out %_command.cpp,$(wildcard reporter/views/*.cpp)) \
  reporter/render/summary.cpp reporter/text/chart.cpp reporter/text/strings.cpp tests/fuzz/target.cpp
SANITIZE := -g1 -D_GLIBCXX_ASSERTIONS -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
SEED_COURSES := locking killed_child exec_chain overlapping map_arena

$(FUZZ)/unit.cpp: $(SANITIZED)
	@mkdir -p $(@D)
	@printf '#include "%s"\n' $^ > $@

$(FUZZ)/sanitized.o: $(FUZZ)/unit.cpp
	$(CXX) $(COMMON) $(CPPFLAGS) $(SANITIZE) -O0 -c $< -o $@

$(FUZZ)/mutate: tests/fuzz/mutate.cpp $(FUZZ)/sanitized.o $(BUILD)/tests/reporter.a
	$(CXX) -std=c++20 -I. $(WARNINGS) -O1 $(LDFLAGS) -fsanitize=address,undefined $^ $(REPORTER_LIBS) -o $@

$(FUZZ)/fuzzer: $(FUZZ)/unit.cpp $(BUILD)/tests/reporter.a
	clang++ -std=c++20 -I. $(CPPFLAGS) $(SANITIZE) -O1 -fsanitize=fuzzer $^ $(REPORTER_LIBS) -o $@

$(FUZZ)/seeds/%: $(BUILD)/libstat.so $(BUILD)/tests/programs/courses
	@mkdir -p $(@D) && rm -f $@
	@LIBSTAT_OUTPUT=$@ LD_PRELOAD=$(abspath $<) sh -c '$(word 2,$^) $*; env -i true'

test-sanitized: $(FUZZ)/mutate $(SEED_COURSES:%=$(FUZZ)/seeds/%) ## Read damaged traces under ASan and UBSan
	@$< $(FUZZ)/last-input.bin $(filter-out $<,$^) $(wildcard tests/traces/*.bin)

fuzz: $(FUZZ)/fuzzer $(SEED_COURSES:%=$(FUZZ)/seeds/%) ## Fuzz the reader with libFuzzer for FUZZ_SECONDS (needs clang)
	@mkdir -p $(FUZZ)/corpus
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=10 -malloc_limit_mb=256 -artifact_prefix=$(FUZZ)/ $(FUZZ)/corpus $(FUZZ)/seeds

-include $(FUZZ)/sanitized.d
.PHONY: test-sanitized fuzz
