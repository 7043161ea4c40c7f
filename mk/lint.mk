# Format, lint and type checks. FILES narrows a run to some files.
.PHONY: lint lint-format lint-tidy lint-shell lint-python format

FILES ?= $(shell cd $(SOURCE) && find . \( -name 'build*' -o -name .git \) -type d -prune -o -type f -printf '%P\n')
C_FILES = $(filter %.c %.h %.cc,$(FILES))
PYTHON_FILES = $(filter %.py,$(FILES))
SHELL_FILES = $(filter %.sh %.bash configure .ci/run packages/install,$(FILES))

# Code for one host CPU is read with that CPU's headers.
TIDY_TARGET_aarch64 := aarch64-linux-gnu
TIDY_TARGET_arm := arm-linux-gnueabihf
TIDY_TARGET_mips := mips64el-linux-gnuabi64
TIDY_TARGET_parisc := powerpc64le-linux-gnu
TIDY_TARGET_powerpc := powerpc64le-linux-gnu
TIDY_TARGET_riscv := riscv64-linux-gnu
# clang would prefer a bare-metal gcc for the CPU, which has no C library.
tidy_target = $(foreach triple,$(if $(filter target/linux/%,$1),$(TIDY_TARGET_$(word 3,$(subst /, ,$1)))), \
	--target=$(triple) -idirafter /usr/$(triple)/include)

lint: lint-format lint-tidy lint-shell lint-python

lint-format:
	$(if $(C_FILES),@cd $(SOURCE) && clang-format --dry-run -Werror $(C_FILES))

format:
	$(if $(C_FILES),@cd $(SOURCE) && clang-format -i $(C_FILES))

# A make of its own, so that only a lint run pays for listing the files.
lint-tidy:
	$(if $(filter %.c,$(FILES)),@+$(MAKE) --no-print-directory $(patsubst %,tidy/%,$(filter %.c,$(FILES))))

tidy/%.c:
	@clang-tidy --quiet $(SOURCE)/$*.c -- $(call tidy_target,$*) $(ALL_CPPFLAGS) -std=gnu11 -fno-caret-diagnostics

lint-shell:
	$(if $(SHELL_FILES),cd $(SOURCE) && shellcheck $(SHELL_FILES))

lint-python:
	$(if $(PYTHON_FILES),@cd $(SOURCE) && $(PYTHON) -m flake8 $(PYTHON_FILES))
	$(foreach file,$(filter-out tests/%,$(PYTHON_FILES)),$(PYTHON) -m mypy --strict --config-file $(SOURCE)/setup.cfg --cache-dir $(BUILD)/mypy $(SOURCE)/$(file) &&) true
