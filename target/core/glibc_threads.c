#include "target/core/glibc_threads.h"

#include "arch/abi.h"
#include "target/inspect.h"
#include "target/space.h"
#include "unwind/modules/files.h"

struct library {
    struct process *process;
    struct unspool_module *module;
    uint64_t link_offset, tid_offset; /* in a thread's descriptor */
};

static enum status address_of(const struct library *library, const char *name, uint64_t *address)
{
    struct image *image = module_image(library->module);
    struct image_symbol symbol;
    if (!image || !image_symbol_named(image, name, &symbol))
        return STATUS_ABSENT;
    *address = symbol.value + module_layout(library->module)->load_bias;
    return STATUS_OK;
}

static enum status read_int(struct process *process, uint64_t address, uint64_t *value)
{
    struct unspool_memory memory = process_memory(process);
    return memory_read_integer(&memory, process->cpu.arch, address, 4, value) ? STATUS_OK : STATUS_UNREADABLE;
}

/* A member is described by three ints: its size in bits, a count and its offset. */
static enum status offset_of(const struct library *library, const char *description, uint64_t *offset)
{
    uint64_t address;
    TRY(address_of(library, description, &address));
    return read_int(library->process, address + 8, offset);
}

/* The lists are the dynamic linker's, except in a static program. */
static enum status find_list(const struct library *library, const char *variable, const char *description,
                             uint64_t *head)
{
    uint64_t address, offset;
    if (address_of(library, variable, head) == STATUS_OK)
        return STATUS_OK;
    TRY(address_of(library, "__nptl_rtld_global", &address));
    TRY(offset_of(library, description, &offset));
    TRY(process_read_words(library->process, address, head, 1));
    *head += offset;
    return STATUS_OK;
}

static enum status search_list(const struct library *library, const char *variable, const char *description,
                               uint64_t tid, uint64_t *descriptor)
{
    uint64_t head, found;
    TRY(find_list(library, variable, description, &head));
    uint64_t link = head;
    for (size_t count = 0; count < TARGET_THREAD_LIMIT; count++) {
        TRY(process_read_words(library->process, link, &link, 1));
        if (link == head)
            return STATUS_ABSENT;
        *descriptor = link - library->link_offset;
        TRY(read_int(library->process, *descriptor + library->tid_offset, &found));
        if (found == tid)
            return STATUS_OK;
    }
    return STATUS_OVER_BUDGET;
}

enum status glibc_thread_pointer(struct thread *thread, uint64_t *pointer)
{
    struct library library = {.process = thread->process};
    for (size_t i = 0; (library.module = unspool_space_module(thread->process->space, i)); i++)
        if (offset_of(&library, "_thread_db_pthread_tid", &library.tid_offset) == STATUS_OK)
            break;
    if (!library.module)
        return STATUS_UNSUPPORTED;
    uint64_t descriptor, vector_offset;
    TRY(offset_of(&library, "_thread_db_pthread_list", &library.link_offset));
    TRY(offset_of(&library, "_thread_db_pthread_dtvp", &vector_offset));
    if (search_list(&library, "_dl_stack_user", "_thread_db_rtld_global__dl_stack_user", thread->tid, &descriptor) !=
        STATUS_OK)
        TRY(search_list(&library, "_dl_stack_used", "_thread_db_rtld_global__dl_stack_used", thread->tid, &descriptor));
    const struct unspool_arch *arch = thread->process->cpu.arch;
    const struct tls_abi *abi = &arch->linux_abi->tls;
    *pointer = descriptor + vector_offset - (uint64_t)(abi->glibc_vector * arch->address_size) + abi->pointer_bias;
    return STATUS_OK;
}
