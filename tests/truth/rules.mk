# The accuracy harness. `make truth` is the full run, and TRUTH narrows it (see tests/truth/run.py --help).
.PHONY: truth truth-busy truth-damage truth-synthesis truth-table truth-tools

TRUTH_PROGRAMS := $(addprefix $(BUILD)/tests/truth/,record sample list replay serve)
TRUTH_SUPPORT := $(filter-out $(TRUTH_PROGRAMS:$(BUILD)/%=$(BUILD)/obj/%.o),$(call objects_in,tests/truth))

$(TRUTH_PROGRAMS): $(BUILD)/%: $(BUILD)/obj/%.o $(TRUTH_SUPPORT) $(LIBRARY_OBJECTS)
	$(call show,LINK) $(LINK) $^ $(LIBRARY_LIBS) -o $@

truth-tools: $(TRUTH_PROGRAMS)
test-tools: truth-tools

RUN_TRUTH = @UNSPOOL_BUILD="$$PWD/$(BUILD)" PYTHONPATH=$(SOURCE)/tests $(PYTHON) -B -m

truth-table: truth-tools
	$(RUN_TRUTH) truth.peers $(TRUTH)

truth: truth-tools
	$(RUN_TRUTH) truth.run $(TRUTH)
	$(if $(TRUTH),,$(RUN_TRUTH) truth.run_busy)

truth-busy: truth-tools
	$(RUN_TRUTH) truth.run_busy $(TRUTH)

truth-damage: truth-tools
	$(PYTEST) -rP tests/truth/test_recovery.py

truth-synthesis: all truth-tools
	$(RUN_TRUTH) truth.synthesized $(TRUTH)
