/* A tiny cooperative kernel that keeps its books as a real one does, and saves registers in a way that none does.
 *
 * LIKE names the header that supplies the books: `struct task`, `struct mutex`, `struct queue`, CURRENT, NEXT, SAVED_SP
 * (a member of the task), SWITCH (the routine's name), FILL, and the functions below. */
#pragma once

#include "../firmware.h"

#include <stddef.h>

struct task;
struct mutex;
struct queue;

static void book_task(struct task *task, const char *name, unsigned priority, uint32_t *stack, size_t size);
static void book_objects(struct mutex *first, struct mutex *second, struct queue *queue);
static void book_start(void);
static void book_owner(struct mutex *mutex, struct task *task);
static void book_wait_for_mutex(struct task *task, struct mutex *mutex);
static void book_wait_for_queue(struct task *task, struct queue *queue);
static void book_sleep(struct task *task);

static inline void copy_name(char *to, const char *name)
{
    while ((*(volatile char *)to++ = *name++))
        continue;
}

#include LIKE
