/* Arguments and local variables, in text and in JSON. */
#pragma once

#include "cli/output/printer.h"
#include "unwind/values/values.h"

/* "name = value", and the end of the line. */
void output_variable(struct printer *printer, const struct variable *variable);
