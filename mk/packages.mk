# After `configure --install-deps`, a target first installs the lists in packages/ that it needs, and no others.
NEEDS_demo := demo
NEEDS_installcheck := demo
NEEDS_check-debian := debian
NEEDS_lint := lint cross
NEEDS_check-cross := check cross
NEEDS_check-variants := check cross
NEEDS_check-builds := check cross
NEEDS_truth := check cross
NEEDS_truth-table := check cross
NEEDS_truth-damage := check cross truth
NEEDS_check-values := check truth
NEEDS_check-boards := check boards
NEEDS_check-gdb := check gdb
NEEDS_check-gdb-quick := check gdb
$(foreach goal,check check-sanitized check-fuzz fuzz audit bench soak,$(eval NEEDS_$(goal) := check))

NEEDED_LISTS := $(sort $(foreach goal,$(MAKECMDGOALS),$(NEEDS_$(goal))))

# This is done as the Makefile is read, since the goal's own prerequisites already need the packages.
ifeq ($(INSTALL_DEPS)$(if $(NEEDED_LISTS),,-nothing),yes)
ifneq ($(shell $(SOURCE)/packages/install $(NEEDED_LISTS) >&2 && echo installed),installed)
$(error the packages for $(MAKECMDGOALS) could not be installed)
endif
endif
