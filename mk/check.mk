# The test suites. TESTS narrows a run (a path, or pytest's options), and JOBS sets how many run at once.
.PHONY: check check-cross check-variants check-boards check-sanitized audit test-tools

# Debian's interpreter, because that is the one which its pytest package serves.
PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)
PYTEST = cd $(SOURCE) && UNSPOOL_BUILD="$$OLDPWD/$(BUILD)" PYTHONDONTWRITEBYTECODE=1 $(PYTHON) -m pytest -n $(JOBS)

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(filter tests/unit/test_%,$(call sources_in,tests/unit)))
UNIT_SUPPORT := $(filter-out $(BUILD)/obj/tests/unit/test_%,$(call objects_in,tests/unit))

$(BUILD)/tests/unit/%: $(BUILD)/obj/tests/unit/%.o $(UNIT_SUPPORT) $(INTERNAL)
	$(call show,LINK) $(LINK) $^ $(ALL_LIBS) -lcmocka -o $@

# Each tests/*/rules.mk adds its own programs to this.
test-tools: all $(UNIT_TESTS)

check: test-tools
	$(PYTEST) -m 'not cross and not boards and not full' $(TESTS)

check-cross: test-tools
	$(PYTEST) -m 'cross and not full' $(TESTS)

check-variants: test-tools
	$(PYTEST) -rP tests/ports/test_variants.py

check-boards: test-tools
	$(PYTEST) -m 'boards and not full' $(TESTS)

check-sanitized:
	$(MAKE) BUILD=$(BUILD)/sanitized SANITIZE=address,undefined test-tools
	$(subst $(BUILD)",$(BUILD)/sanitized",$(PYTEST)) -m 'not cross and not boards and not full and not plain_build' $(TESTS)

audit: all
	$(PYTEST) -m full -rP tests/system/test_audit.py
