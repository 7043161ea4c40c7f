/* Showing the progress of debuginfod downloads on standard error. */
#pragma once

#include "cli/sources/source.h"

#include <unspool/names.h>

/* A failure becomes a warning of `source`. */
struct unspool_download_observer download_observer(struct source *source);
