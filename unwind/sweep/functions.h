/* Where a sweep looks for starts, and which it believes. Each `try` deals with an open address, and gives the next. */
#pragma once

#include "unwind/sweep/sweeper.h"

/* The module's entry points and the options' seeds. */
void functions_follow_known(struct sweep *sweep, const struct module_layout *layout);
void functions_follow_leads(struct sweep *sweep);

/* Takes a symbol's start, or a guess, if the code from it behaves like a whole function. */
uint64_t functions_try_whole(struct sweep *sweep, uint64_t address);

/* A symbol that no parent turned out to jump into is a function after all, unless it pops what it never pushed. */
uint64_t functions_try_given(struct sweep *sweep, uint64_t address);

/* Takes an earlier guess that had nothing for or against it, such as an endless loop. */
bool functions_accept_unproven(struct sweep *sweep, uint64_t address, uint32_t mode);

/* Accepts a start whose return address is in `link`, unless its run speaks against that. */
bool functions_accept_linked(struct sweep *sweep, struct code_point at, unsigned link);
