#include "target/open.h"

#include "target/kinds.h"

struct target *target_create_empty(const struct target_request *request)
{
    struct target *target = target_create(NULL, request, 0);
    if (target && target_add_process(target, 0, 0))
        return target;
    target_destroy(target);
    return NULL;
}

bool target_open(struct target *target)
{
    static bool (*const openers[])(struct target * target) = {
        [TARGET_PROCESS] = process_target_open, [TARGET_PROGRAM] = program_target_open,
        [TARGET_CORE] = core_target_open,       [TARGET_REMOTE] = remote_target_open,
        [TARGET_DUMP] = dump_target_open,
    };
    enum target_kind kind = target->request->kind;
    return openers[kind] ? openers[kind](target) : target_fail(target, "there is no target");
}
