# `make fuzz` runs each libFuzzer target for FUZZ_SECONDS, and keeps its corpus. `make check-fuzz` makes FUZZ_RUNS runs of
# each from its seeds alone, for 20 s at most. FUZZ narrows either to some targets. An input that fails is left in
# $(BUILD)/fuzz/found/.
.PHONY: fuzz check-fuzz

FUZZ ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(filter tests/fuzz/fuzz_%,$(call sources_in,tests/fuzz)))
FUZZ_SECONDS ?= 600
FUZZ_RUNS ?= 10000
FUZZ_CC ?= clang
FUZZ_MAKE = $(MAKE) --no-print-directory BUILD=$(BUILD)/fuzz CC='$(FUZZ_CC)' SANITIZE=fuzzer-no-link,address,undefined
FUZZ_SUPPORT := $(filter-out $(BUILD)/obj/tests/fuzz/fuzz_%,$(call objects_in,tests/fuzz))

fuzz:
	@+$(FUZZ_MAKE) FUZZ_LIMIT=-max_total_time=$(FUZZ_SECONDS) FUZZ_CORPUS=corpus $(FUZZ:%=run-fuzz/%)

check-fuzz:
	@rm -rf $(BUILD)/fuzz/quick
	@+$(FUZZ_MAKE) FUZZ_LIMIT='-runs=$(FUZZ_RUNS) -max_total_time=20 -seed=1' FUZZ_CORPUS=quick $(FUZZ:%=run-fuzz/%)

$(BUILD)/bin/fuzz_%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(FUZZ_SUPPORT) $(INTERNAL)
	$(call show,LINK) $(LINK) -fsanitize=fuzzer $(filter %.o,$^) $(INTERNAL) $(ALL_LIBS) $(STAND_INS:%=-Wl,--wrap=%) -o $@

$(BUILD)/bin/fuzz_packets_in_memory: $(BUILD)/obj/tests/unit/memory_target.o
$(BUILD)/bin/fuzz_packets: STAND_INS = $(shell sed -n 's/^STAND_IN[^,]*, \([a-z_]*\),.*/\1/p' $(SOURCE)/tests/fuzz/fuzz_packets.c)

# Each of its runs is a whole sweep, so the quick check makes few.
run-fuzz/synthesis: override FUZZ_LIMIT += $(if $(filter quick,$(FUZZ_CORPUS)),-runs=150)

# Each of its runs follows up to 64 vectors.
run-fuzz/traps: override FUZZ_LIMIT += $(if $(filter quick,$(FUZZ_CORPUS)),-runs=1000)

run-fuzz/%: $(BUILD)/bin/fuzz_%
	@mkdir -p $(BUILD)/$(FUZZ_CORPUS)/$* $(BUILD)/found
	@if UNSPOOL_FUZZ_CORPUS=$(BUILD)/$(FUZZ_CORPUS)/$* $< $(FUZZ_LIMIT) -timeout=60 -artifact_prefix=$(BUILD)/found/$*- \
		$(BUILD)/$(FUZZ_CORPUS)/$* >$(BUILD)/$*.log 2>&1; then outcome=passed; else outcome=failed; fi; \
	echo "$$outcome fuzz/$*" >>"$${UNSPOOL_RESULTS:-/dev/null}"; \
	if [ $$outcome = passed ]; then echo "  FUZZ  $*: $$(grep 'DONE ' $(BUILD)/$*.log)"; else tail -n 60 $(BUILD)/$*.log; exit 1; fi
