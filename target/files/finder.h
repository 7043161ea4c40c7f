/* Finding, on this machine, a file that a core or a saved trace names. */
#pragma once

#include "target/files/build_ids.h"
#include "target/inspect.h"
#include "target/ops.h"
#include "target/request.h"
#include "target/space.h"

struct wanted_file {
    const char *path;      /* as the target had it */
    struct span build_id;  /* empty if unknown */
    const char *preferred; /* a file to try first; may be NULL */
    const char *beside;    /* a file whose directory is searched too; may be NULL */
};

/* Searches the sysroot, the path itself, the debug directories and debuginfod for the file with that build id. Failing
 * that, it gives the first file of that name, so that the caller can say what is wrong with it; or -1 with errno. */
int file_finder_open(struct target *target, const struct wanted_file *wanted);

/* The same where only names are wanted, so that a separate debug file will do. */
int file_finder_open_for_names(struct target *target, const struct wanted_file *wanted);
