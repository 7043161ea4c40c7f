# After `configure --install-deps`, a target first installs the lists in packages/ that it needs, and no others.
NEEDS_demo := demo
NEEDS_installcheck := demo
NEEDS_check-debian := debian
NEEDS_lint := lint cross

needs = $(foreach goal,$2,$(eval NEEDS_$(goal) := check $1))
$(call needs,,check check-sanitized check-fuzz fuzz soak)
$(call needs,cross,check-cross check-variants check-builds truth-table truth-synthesis)
$(call needs,truth,check-values truth-busy)
$(call needs,cross truth,truth truth-damage audit)
$(call needs,boards,check-boards check-conditions bench)
$(call needs,gdb,check-gdb check-gdb-quick check-gdb-patched)

NEEDED_LISTS := $(sort $(foreach goal,$(MAKECMDGOALS),$(NEEDS_$(goal))))

# This is done as the Makefile is read, since the goal's own prerequisites already need the packages.
ifeq ($(INSTALL_DEPS)$(if $(NEEDED_LISTS),,-nothing),yes)
ifneq ($(shell $(SOURCE)/packages/install $(NEEDED_LISTS) >&2 && echo installed),installed)
$(error the packages for $(MAKECMDGOALS) could not be installed)
endif
endif
