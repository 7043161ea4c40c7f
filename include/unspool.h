/* libunspool: backtraces of any address space, from tables, by emulation and by frame pointers.
 *
 * Zero a structure before filling it in, as a designated initialiser does: a zero member asks for the default, and
 * later versions put new members in the room called `reserved`. They may also add values to any enum. */
#ifndef UNSPOOL_H
#define UNSPOOL_H

#include <unspool/crash.h>
#include <unspool/names.h>
#include <unspool/sample.h>
#include <unspool/self.h>
#include <unspool/space.h>
#include <unspool/target.h>
#include <unspool/walk.h>

#endif
