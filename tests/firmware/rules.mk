# The firmware is read as its own CPU's code.
tidy/tests/firmware/cortex_m.c: ALL_CPPFLAGS += --target=thumbv7m-none-eabi -ffreestanding
tidy/tests/firmware/riscv.c: ALL_CPPFLAGS += --target=riscv32-unknown-elf -ffreestanding
tidy/tests/firmware/first_handler.c: ALL_CPPFLAGS += --target=thumbv7m-none-eabi -ffreestanding
tidy/tests/firmware/kernel/tasks.c: ALL_CPPFLAGS += --target=thumbv7m-none-eabi -ffreestanding -DLIKE='"like_freertos.h"'
tidy/tests/firmware/cortex_a.c: ALL_CPPFLAGS += --target=armv7a-none-eabi -ffreestanding
tidy/tests/firmware/aarch64.c: ALL_CPPFLAGS += --target=aarch64-none-elf -ffreestanding
tidy/tests/firmware/supervisor.c: ALL_CPPFLAGS += --target=riscv64-unknown-elf -ffreestanding
tidy/tests/firmware/esp8266.c: ALL_CPPFLAGS += --target=riscv32-unknown-elf -ffreestanding
