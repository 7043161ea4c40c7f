ifneq ($(LIBS_LIBDWARF),)
$(BUILD)/tests/cfi/compare: $(BUILD)/obj/tests/cfi/compare.o $(INTERNAL)
	$(call show,LINK) $(LINK) $^ $(LIBRARY_LIBS) -o $@

test-tools: $(BUILD)/tests/cfi/compare
endif
