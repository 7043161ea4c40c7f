# `make demo` debugs a sample program through the server with gdb, and then runs it under `unspool bt`.
.PHONY: demo demo-program installcheck

GDB ?= gdb
# `make installcheck` runs the demo with the installed programs instead.
DEMO_BIN := $(BUILD)/bin
DEMO := $(BUILD)/demo/orders
demo_heading = -ex 'echo \n== $1\n'

$(BUILD)/demo/libledger.so: $(SOURCE)/demo/ledger.c $(SOURCE)/demo/ledger.h
	$(call show,CC) $(CC) -O2 -fPIC -shared -s -fomit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables $< -o $@

$(DEMO): $(SOURCE)/demo/orders.c $(BUILD)/demo/libledger.so
	$(call show,CC) $(CC) -O2 -g -pthread $< -L$(@D) -lledger -Wl,-rpath,'$$ORIGIN' -o $@

demo-program: $(DEMO)

demo: $(BUILD)/bin/unspool-server $(if $(filter no,$(SERVER_ONLY)),$(BUILD)/bin/unspool)
installcheck: DEMO_BIN = $(DESTDIR)$(bindir)
demo installcheck: $(DEMO)
	@$(GDB) -q -nx -batch -iex 'set debuginfod enabled off' -iex 'set sysroot /' $(DEMO) \
		$(call demo_heading,gdb starts the program through unspool-server and stops at a breakpoint) \
		-ex 'target remote | "$(DEMO_BIN)/unspool-server" - $(DEMO)' -ex 'break close_day' -ex continue \
		-ex 'print orders[2]' \
		$(call demo_heading,it crashes under a stripped library that has no unwind tables) -ex continue \
		$(call demo_heading,bt: plain gdb gets the tables that the library lacks from the server) -ex bt \
		$(call demo_heading,monitor bt: as unspool-server itself unwinds it) -ex 'monitor bt' -ex kill \
		-ex 'target remote | "$(DEMO_BIN)/unspool-server" --no-synthesis - $(DEMO)' -ex delete -ex continue \
		$(call demo_heading,bt: the same crash without those tables) -ex 'bt 8' -ex kill 2>&1
ifeq ($(SERVER_ONLY),no)
	@printf '\n== unspool bt -- %s: every thread, with lines and inlined calls\n' $(DEMO)
	@ulimit -c 0; "$(DEMO_BIN)/unspool" bt -- $(DEMO); test $$? = 139
endif

test-tools: demo-program
