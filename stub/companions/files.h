/* The file behind a companion: gdb reads it through the server, and lldb from this machine's disk. */
#pragma once

#include "stub/companions/companions.h"

/* Fills in all but the companion's process, module and flags. `scope` is NULL for the whole module. With a
 * `debug_path`, the file is the module's debug file there, and not a library. */
MUST_CHECK bool companion_file_make(struct connection *connection, struct process *process,
                                    struct unspool_module *module, const struct synthesis_scope *scope,
                                    const char *debug_path, struct companion *companion);

/* The same for rows that are not the module's own. lldb's file holds the first as a function of that name. */
MUST_CHECK bool companion_file_of_rows(struct connection *connection, struct unspool_module *module, const char *name,
                                       const struct given_row *rows, size_t count, struct companion *companion);
void companion_free(struct companion *companion);
void companion_files_remove(struct companions *companions);

/* Whether a module's file has a section of some name. It needs no libelf. */
bool module_names_section(struct unspool_module *module, const char *name);

/* The module of the program itself, or NULL. */
struct unspool_module *program_module(struct process *process);

/* Whether lldb can load a stand-in for a module, and has no better file that it would hide. If it cannot, the server
 * logs the command that does. */
bool companion_suits_lldb(struct connection *connection, struct process *process, struct unspool_module *module,
                          bool is_small_enough);

/* If a path is a companion's, opens that: `fd` gets a descriptor, or -1 with errno. */
bool companion_file_open(struct connection *connection, const char *path, int flags, int *fd);

/* Notes that the client has opened a file, to copy it. */
void companion_note_download(const struct connection *connection, const char *path);
