$(BUILD)/tests/boards/stopper: $(BUILD)/obj/tests/boards/programs/stopper.o $(INTERNAL)
	$(call show,LINK) $(LINK) $^ $(LIBRARY_LIBS) -o $@
