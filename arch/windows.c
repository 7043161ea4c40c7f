#include "arch/windows.h"

#include "arch/abi.h"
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

bool window_register_value(const struct unspool_arch *arch, struct unspool_registers registers, const char *name,
                           uint64_t *value)
{
    const struct register_windows *windows = arch_windows(arch);
    struct window_file file;
    if (windows)
        windows->give_file(&registers, &file);
    int index = window_file_index(windows, name);
    unsigned number = arch_register_number(arch, name);
    bool is_known = index >= 0 ? file.known >> index & 1 : registers_has(&registers, number);
    if (is_known)
        *value = index >= 0 ? file.value[index] : registers.value[number];
    return is_known;
}
