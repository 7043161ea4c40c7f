# The server's ports to CPUs other than x86 share target/linux/generic, and AArch64 also runs 32-bit ARM programs.
ifneq ($(HOST_PORT),x86)
$(INTERNAL): $(call objects_in,target/linux/generic)
endif
ifeq ($(HOST_PORT),aarch64)
$(INTERNAL): $(addprefix $(BUILD)/obj/target/linux/arm/,aarch32.o trap_kind.o)
endif
