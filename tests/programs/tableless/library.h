#pragma once

/* With a value of 4 to 7, it calls back once, from two more frames. */
int library_call(int (*callback)(int), int value);
