/* Naming what is waited for. */
#pragma once

#include "target/waits/waits.h"

/* The id by which we know the thread of this process that the program knows as `id`; 0 if there is none. */
uint64_t wait_thread_id(struct wait_reader *reader, uint64_t id);

/* Whether the program's ids mean the same to us. */
bool wait_ids_are_ours(struct wait_reader *reader);

/* Sets `address`, and `name` if that lies in a variable. */
void wait_name_object(struct wait_reader *reader, struct thread_wait *wait, uint64_t address);
