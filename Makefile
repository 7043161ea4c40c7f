# Run ./configure first. Everything that is built goes under $(BUILD).
SOURCE ?= .
BUILD ?= build
VERSION := 0.1.0
ABI_VERSION := 0

ifeq ($(wildcard build/config.mk),)
$(error run ./configure first)
endif
include build/config.mk

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean distclean
all:

sources_in = $(patsubst $(SOURCE)/%,%,$(sort $(wildcard $(patsubst %,$(SOURCE)/%/*.c,$1))))
objects_in = $(patsubst %.c,$(BUILD)/obj/%.o,$(call sources_in,$1))

ALL_PORTS := $(notdir $(patsubst %/,%,$(wildcard $(SOURCE)/arch/*/)))
ifeq ($(SERVER_ONLY),yes)
PORTS := $(HOST_PORT) $(if $(filter aarch64,$(HOST_PORT)),arm)
else
PORTS := $(ALL_PORTS)
endif

# WERROR=1 makes warnings errors. SANITIZE=address,undefined (with its own BUILD) instruments everything.
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla $(if $(WERROR),-Werror)
SANITIZER_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -O1)
ALL_CPPFLAGS := -I$(SOURCE) -I$(SOURCE)/include -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DUNSPOOL_VERSION='"$(VERSION)"' \
	$(FEATURES) $(CPPFLAGS)
ALL_CFLAGS := -std=gnu11 $(WARNINGS) $(if $(filter yes,$(STATIC)),,-fPIC) -fvisibility=hidden -ffunction-sections \
	-fdata-sections $(CFLAGS) $(SANITIZER_FLAGS)
LINK = $(CC) $(CFLAGS) $(SANITIZER_FLAGS) -Wl,--gc-sections -Wl,--as-needed $(LDFLAGS)
LIBRARY_LIBS := $(LIBS_LIBDWARF) $(LIBS_LIBELF) $(LIBS_LIBIBERTY) $(LIBS_LIBDEFLATE) $(LIBS_ZSTD) $(LIBS_LZMA) $(LIBS_ZLIB) \
	$(LIBS)
ALL_LIBS := -pthread $(LIBS_READLINE) $(LIBS_EXPAT) $(LIBS_JANSSON) $(LIBS_NETTLE) $(LIBRARY_LIBS)

# V=1 shows whole commands.
show = $(if $(filter-out 0,$(V)),,@printf '  %-5s %s\n' $1 $@;) mkdir -p $(@D);

LIBRARY_OBJECTS := $(call objects_in,base arch $(PORTS:%=arch/%) unwind unwind/* unwind/*/*)
TARGET_OBJECTS := $(call objects_in,target target/debug target/debug/* target/waits target/linux target/linux/$(HOST_PORT) \
	$(if $(filter no,$(SERVER_ONLY)),target/*))
SERVER_OBJECTS := $(filter-out $(if $(filter no,$(SERVER_ONLY)),,$(BUILD)/obj/stub/relay/%),$(call objects_in,stub stub/*))
CLI_OBJECTS := $(call objects_in,cli cli/* cli/*/*)
RSP_OBJECTS := $(call objects_in,rsp rsp/*)

# The programs and the tests take what they use from one archive of everything but the two mains.
INTERNAL := $(BUILD)/obj/internal.a
$(INTERNAL): $(filter-out %/main.o,$(SERVER_OBJECTS) $(if $(filter no,$(SERVER_ONLY)),$(CLI_OBJECTS))) \
		$(TARGET_OBJECTS) $(RSP_OBJECTS) $(LIBRARY_OBJECTS)
	$(call show,AR) rm -f $@; $(AR) qcsT $@ $^

$(BUILD)/obj/%.o: $(SOURCE)/%.c build/config.mk
	$(call show,CC) $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

# It stores registers that MIPS16 cannot name.
$(BUILD)/obj/unwind/self/self.o: ALL_CFLAGS += $(if $(filter mips,$(HOST_PORT)),-mno-mips16)
$(BUILD)/obj/arch/registry.o: ALL_CPPFLAGS += $(PORTS:%=-DPORT_%)
$(BUILD)/obj/arch/registry.o: $(SOURCE)/arch

$(BUILD)/bin/unspool-server: $(BUILD)/obj/stub/main.o $(INTERNAL)
	$(call show,LINK) $(LINK) $^ $(LIBRARY_LIBS) -o $@

$(BUILD)/bin/unspool: $(BUILD)/obj/cli/main.o $(INTERNAL)
	$(call show,LINK) $(LINK) $^ $(ALL_LIBS) -o $@

all: $(BUILD)/bin/unspool-server $(if $(filter no,$(SERVER_ONLY)),$(BUILD)/bin/unspool)

clean:
	find $(BUILD) -mindepth 1 -maxdepth 1 ! -name 'config.*' ! -name source -exec rm -rf {} +

distclean:
	rm -rf build $(if $(filter-out .,$(SOURCE)),Makefile)

include $(sort $(wildcard $(SOURCE)/mk/*.mk)) $(wildcard $(SOURCE)/tests/*/rules.mk)
-include $(wildcard $(BUILD)/obj/*/*.d $(BUILD)/obj/*/*/*.d $(BUILD)/obj/*/*/*/*.d)
