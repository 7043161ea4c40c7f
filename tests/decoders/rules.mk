$(BUILD)/tests/decoders/%: $(BUILD)/obj/tests/decoders/%.o $(INTERNAL)
	$(call show,LINK) $(LINK) $^ $(LIBRARY_LIBS) -o $@

test-tools: $(BUILD)/tests/decoders/describe
