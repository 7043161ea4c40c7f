/* What a module's own tables leave out, found without a sweep. */
#pragma once

#include "unwind/modules/module.h"

bool module_tables_cover(struct unspool_space *space, struct unspool_module *module, uint64_t address);

/* Whether more of its code lacks tables than the start-up files and the linker's stubs account for. Of a large module,
 * only a sample is looked at. */
bool module_lacks_tables(struct unspool_space *space, struct unspool_module *module);
