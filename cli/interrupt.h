/* Ctrl-C as a request to stop the current command. */
#pragma once

#include "base/common.h"

/* From now on SIGINT only sets the flag, and makes a blocking call return early. */
void interrupt_catch(void);
bool interrupt_is_pending(void);
void interrupt_clear(void);
