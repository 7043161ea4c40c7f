$(BUILD)/tests/decoders/%: $(BUILD)/obj/tests/decoders/%.o $(INTERNAL)
	$(call show,LINK) $(LINK) $(filter %.o,$^) $(INTERNAL) $(LIBRARY_LIBS) -o $@

$(BUILD)/tests/decoders/lockstep: $(BUILD)/obj/tests/decoders/workload.o

test-tools: $(BUILD)/tests/decoders/describe $(BUILD)/tests/decoders/lockstep
