#include "arch/windows.h"

#include "base/text.h"

#include <string.h>
#include <strings.h>

int window_file_index(const struct register_windows *windows, const char *name)
{
    uint64_t index;
    size_t length = windows ? strlen(windows->file_prefix) : 0;
    bool is_physical = windows && strncasecmp(name, windows->file_prefix, length) == 0 &&
                       text_parse_number(name + length, 10, &index) && index < WINDOW_FILE_LIMIT;
    return is_physical ? (int)index : -1;
}
