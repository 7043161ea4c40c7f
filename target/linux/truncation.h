/* Programs, libraries and debug files are mapped into memory. If one is truncated meanwhile, as `cp` does to the file
 * that it overwrites, reading what is gone raises SIGBUS, and to die of that would leave traps in a target. */
#pragma once

/* From now on such pages read as zeros, with one warning on standard error. `program` begins it, and is not copied. */
void survive_truncated_files(const char *program);
