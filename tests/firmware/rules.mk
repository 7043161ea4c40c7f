# The firmware is read as its own CPU's code.
tidy/tests/firmware/cortex_m.c: ALL_CPPFLAGS += --target=thumbv7m-none-eabi -ffreestanding
tidy/tests/firmware/riscv.c: ALL_CPPFLAGS += --target=riscv32-unknown-elf -ffreestanding
tidy/tests/firmware/first_handler.c: ALL_CPPFLAGS += --target=thumbv7m-none-eabi -ffreestanding
tidy/tests/firmware/kernel/tasks.c: ALL_CPPFLAGS += --target=thumbv7m-none-eabi -ffreestanding -DLIKE='"like_freertos.h"'
