/* Each workload file defines one of these, and main runs those that were linked in. They return 0 when all went well.
 */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

#define WORKLOADS(each)                                                                                             \
    each(shapes) each(algorithms) each(text) each(signals) each(system) each(threads) each(loader) each(containers) \
        each(zlib) each(sqlite) each(lua) each(newlib)

#define DECLARE_WORKLOAD(name) __attribute__((weak)) int exercise_##name(void);
WORKLOADS(DECLARE_WORKLOAD)

#ifdef __cplusplus
}
#endif

#ifdef __clang__
#define SEPARATE __attribute__((noinline))
#else
#define SEPARATE __attribute__((noinline, noclone))
#endif

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* Keeps the compiler from dropping or folding what `pointer` leads to. */
#define ESCAPE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static inline int opaque(int value)
{
    __asm__ volatile("" : "+r"(value));
    return value;
}

/* clang has no built-in setjmp for RISC-V, so freestanding.c has one, with room of its own for one escape. */
#if defined __riscv && defined __clang__ && !__STDC_HOSTED__
__attribute__((returns_twice)) int bare_setjmp(void *unused);
__attribute__((noreturn)) void bare_longjmp(void *unused, int result);
#define __builtin_setjmp bare_setjmp
#define __builtin_longjmp bare_longjmp
#endif
