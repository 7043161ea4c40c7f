$(BUILD)/tests/effects/compare: $(BUILD)/obj/tests/effects/compare.o $(BUILD)/obj/tests/truth/wire.o $(BUILD)/obj/tests/truth/image.o $(INTERNAL)
	$(call show,LINK) $(LINK) $^ $(LIBRARY_LIBS) -o $@

test-tools: $(BUILD)/tests/effects/compare
