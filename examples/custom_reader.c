/* Takes the ready-made accessors of the calling process and replaces just the memory reader, here to count the reads.
 *
 *     cc -O2 custom_reader.c $(pkg-config --cflags --libs unspool) -o custom_reader */
#include <stdio.h>
#include <stdlib.h>
#include <unspool.h>

struct counter {
    struct unspool_memory inner;
    size_t reads;
};

static size_t read_and_count(void *context, uint64_t address, void *buffer, size_t size)
{
    struct counter *counter = context;
    counter->reads++;
    return counter->inner.read(counter->inner.context, address, buffer, size);
}

__attribute__((noinline)) static void print_stack(struct unspool_self *self)
{
    struct unspool_self_walk walk;
    if (!unspool_self_begin(self, NULL, &walk))
        return;
    for (struct unspool_frame frame; unspool_walk_step(walk.walker, &frame);) {
        struct unspool_symbol symbol = {.name = "?"};
        unspool_space_symbol(walk.space, frame.lookup_pc, &symbol);
        printf("%s, by %s\n", symbol.name, unspool_method_name(frame.method));
    }
    unspool_self_finish(&walk);
}

int main(void)
{
    struct unspool_accessors accessors;
    unspool_self_accessors(&accessors);
    struct counter counter = {.inner = accessors.memory};
    accessors.memory = (struct unspool_memory){read_and_count, &counter};

    struct unspool_self *self;
    enum unspool_status status = unspool_self_create(&(struct unspool_self_options){.accessors = &accessors}, &self);
    if (status != UNSPOOL_OK) {
        fprintf(stderr, "cannot set up: %s\n", unspool_status_text(status));
        return EXIT_FAILURE;
    }
    counter.reads = 0;
    print_stack(self);
    printf("%zu reads\n", counter.reads);
    unspool_self_destroy(self);
    return EXIT_SUCCESS;
}
