# A server-only build has no target/observe of its own.
$(BUILD)/tests/boards/stopper: $(BUILD)/obj/tests/boards/programs/stopper.o \
		$(addprefix $(BUILD)/obj/target/observe/,observer.o leak_checker.o) $(INTERNAL)
	$(call show,LINK) $(LINK) $^ $(LIBRARY_LIBS) -o $@
