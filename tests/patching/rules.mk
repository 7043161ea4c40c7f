# The rig runs generated code, so it is built only for the CPUs that have a generator.
ifneq ($(filter x86_64-% aarch64-%,$(shell $(CC) -dumpmachine)),)
$(BUILD)/tests/patching/check_pads: $(BUILD)/obj/tests/patching/check_pads.o $(BUILD)/obj/tests/patching/rig.o $(INTERNAL)
	$(call show,LINK) $(LINK) $^ $(LIBRARY_LIBS) -o $@

$(BUILD)/bin/fuzz_pads: $(BUILD)/obj/tests/patching/rig.o

test-tools: $(BUILD)/tests/patching/check_pads
endif

# Every test of conditions in the program, with those that CI leaves out.
.PHONY: check-conditions
check-conditions: test-tools
	$(PYTEST) tests/patching tests/system/test_server_conditions.py tests/boards/test_conditions.py
