/* libunspool: backtraces of any address space, from tables, by emulation and by frame pointers. */
#ifndef UNSPOOL_H
#define UNSPOOL_H

#include <unspool/names.h>
#include <unspool/sample.h>
#include <unspool/self.h>
#include <unspool/space.h>
#include <unspool/target.h>
#include <unspool/walk.h>

#endif
