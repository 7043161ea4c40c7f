#include "base/status.h"

const char *status_text(enum status status)
{
    static const char *const texts[] = {
        [STATUS_OK] = "ok",
        [STATUS_ABSENT] = "not found",
        [STATUS_CORRUPT] = "corrupt",
        [STATUS_UNREADABLE] = "unreadable",
        [STATUS_OVER_BUDGET] = "over budget",
        [STATUS_UNSUPPORTED] = "not supported",
        [STATUS_NO_MEMORY] = "out of memory",
        [STATUS_SYSTEM] = "system error",
    };
    return (size_t)status < COUNT_OF(texts) ? texts[status] : "unknown status";
}
