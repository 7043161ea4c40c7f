/* Whether the ELF file is the build that the chip runs. Firmware seldom has a build id, so its code is compared. */
#pragma once

#include "target/firmware/firmware.h"

/* False, with a warning, if the chip's memory shows other code. What cannot be read counts for neither side. */
bool code_matches_chip(const struct firmware *firmware, const struct unspool_registers *running);
