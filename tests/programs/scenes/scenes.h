#pragma once

#define KEEP __attribute__((noinline))
#define INLINE static inline __attribute__((always_inline))

/* Work after a call keeps it from becoming a jump. */
extern volatile int sink;

void library_entry(void (*callback)(void));
