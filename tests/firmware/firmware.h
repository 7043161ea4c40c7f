#pragma once

#include <stdint.h>

/* A real call, which stays on the stack. */
#define FUNCTION __attribute__((noipa))
#define NO_TAIL_CALL() __asm__ volatile("")

#define WORD_AT(address) (*(volatile uint32_t *)(address))

/* Around a function in assembly. */
#define ENTRY(name) "\n.balign 4\n.type " #name ", %function\n" #name ": "
#define END(name) "\n.size " #name ", . - " #name "\n"

/* With ROM defined, this goes through the code of rom.c, which the firmware's ELF file does not have. */
#ifdef ROM
#define CALL(function) ((void (*)(void (*)(void)))(ROM))(function)
#else
#define CALL(function) function()
#endif
