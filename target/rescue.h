/* What is done when a signal is about to end the command. The kernel lets go of a traced process by itself, but a stub
 * must be told. */
#pragma once

/* Catches the signals that would end us. Each still takes its course, after the action. */
void rescue_install(void);

/* `action` runs in the handler, so it must be async-signal-safe. NULL cancels it. */
void rescue_set(void (*action)(void *context), void *context);
