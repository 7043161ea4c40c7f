#pragma once

/* `unspool audit`. `argv[0]` is the word "audit". Returns the exit status. */
int audit_main(int argc, char **argv);
