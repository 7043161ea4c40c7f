/* The kernel gives a tracer a siginfo_t in the tracer's own layout, even for a 32-bit program. */
#pragma once

#include <signal.h>
#include <stddef.h>

/* From the layout for words of one size to that for another. */
siginfo_t siginfo_convert(const siginfo_t *from, size_t from_word, size_t to_word);
