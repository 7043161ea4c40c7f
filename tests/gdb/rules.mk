# GDB's own test suite against the server. TESTS names other files of it, such as gdb.base/break.exp.
.PHONY: check-gdb check-gdb-patched check-gdb-quick soak

GDB_SUITE = $(PYTHON) $(SOURCE)/tests/gdb/suite.py --server $(BUILD)/bin/unspool-server --work $(BUILD)/gdb-suite \
	--jobs $(JOBS)

check-gdb: $(BUILD)/bin/unspool-server
	$(GDB_SUITE) $(TESTS)

# Every breakpoint that can be is a jump to generated code, from its first hit.
check-gdb-patched: $(BUILD)/bin/unspool-server
	UNSPOOL_PATCH=always $(GDB_SUITE) $(TESTS)

check-gdb-quick: $(BUILD)/bin/unspool-server
	$(GDB_SUITE) --quick

soak: $(BUILD)/bin/unspool-server
	$(PYTEST) -m full tests/system/test_server_soak.py
