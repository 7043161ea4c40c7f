/* What a function is called, in DWARF and in symbol tables. */
#pragma once

#include "unwind/symbols/attributes.h"

#include <unspool/space.h>

/* Appends the readable name of a function or inlined call, with the namespaces and classes around it. */
void function_name_of(struct die die, struct buffer *out);

/* Appends the namespaces and classes around any entry, each with its "::". */
void scopes_of(struct die die, struct buffer *out);
bool language_has_scopes(struct unit *unit);

/* Whether an entry lies inside a function. */
bool die_is_local(struct die die);

/* What the linker knows it by, as far as DWARF says; or NULL. */
const char *function_symbol_of(struct die die);

/* Whether a demangled symbol stands for the function of this readable name, or for a compiler's copy of it. */
bool symbol_names_function(const char *symbol, const char *function);

/* Whether any symbol of the function at a target's address does, or is that very name before it is demangled. */
bool module_has_symbol_for(struct unspool_module *module, uint64_t address, const char *function);

/* Whether a name is one that C keeps for the implementation, whose functions have other names for people to use. */
bool function_name_is_reserved(const char *name);
