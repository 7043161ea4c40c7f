/* Showing the progress of debuginfod downloads on standard error. */
#pragma once

#include "target/target.h"

#include <unspool/names.h>

/* A failure becomes a warning of `target`. */
struct unspool_download_observer download_observer(struct target *target);
