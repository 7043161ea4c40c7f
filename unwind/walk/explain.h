/* Rows as text. */
#pragma once

#include "arch/arch.h"

/* Text that is cut to fit, as by snprintf. */
struct text_sink {
    char *text;
    size_t size;
    size_t length; /* of the whole, had it fitted */
};

/* Writes, for example, "cfa=rsp+16 ra=[cfa-8] rbx=[cfa-16]". */
void explain_row(struct text_sink *sink, const struct unspool_arch *arch, const struct row *row);
