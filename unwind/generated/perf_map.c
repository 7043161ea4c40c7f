/* Perf maps: lines of "START SIZE name", in hexadecimal with or without 0x. A later line replaces what it overlaps. */
#include "unwind/generated/generator.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <string.h>
#include <sys/stat.h>

static const char blanks[] = " \t";
static const char byte_order_mark[] = "\xef\xbb\xbf";

static enum status read_whole(struct code_list *list, int fd)
{
    struct stat file;
    if (fstat(fd, &file) != 0)
        return STATUS_SYSTEM;
    TRY(code_list_spend(list, (uint64_t)file.st_size));
    size_t size = (size_t)file.st_size, done = 0;
    char *text = buffer_extend(&list->text, size);
    if (!text)
        return STATUS_NO_MEMORY;
    for (ssize_t count; done < size && (count = read(fd, text + done, size - done)) > 0;)
        done += (size_t)count;
    buffer_truncate(&list->text, done);
    return STATUS_OK;
}

static bool take_number(char **rest, uint64_t *value)
{
    char *word = *rest + strspn(*rest, blanks);
    char *end = word + strcspn(word, blanks);
    if (*end == '\0')
        return false;
    *end = '\0';
    *rest = end + 1;
    return text_parse_number(word, 16, value);
}

static enum status add_line(struct code_list *list, char *line, int64_t age)
{
    uint64_t pointer, size;
    if (strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0)
        line += strlen(byte_order_mark);
    if (!take_number(&line, &pointer) || !take_number(&line, &size))
        return STATUS_OK;
    char *name = line + strspn(line, blanks);
    for (size_t length = strlen(name); length > 0 && strchr(blanks, name[length - 1]); length--)
        name[length - 1] = '\0';
    uint64_t start = arch_code_pointer(list->access->arch, pointer, 0).address;
    return code_list_add(list, (struct code_record){start, start + size, age, name});
}

static enum status collect(struct code_list *list, const struct unspool_space *space)
{
    if (!space->perf_map_path)
        return STATUS_OK;
    AUTO_CLOSE int fd = access_open_path(list->access, space->perf_map_path);
    if (fd < 0)
        return STATUS_OK;
    TRY(read_whole(list, fd));
    bool has_nul = list->text.size && memchr(list->text.data, 0, list->text.size);
    int64_t age = 0;
    for (char *line = list->text.data, *end = line + list->text.size; line < end; line++) {
        size_t length = *line ? strcspn(line, "\r\n") : 0;
        if (length > 0) {
            line[length] = '\0';
            TRY(add_line(list, line, age--));
        }
        line += length;
    }
    if (age < 0 && list->records.count == 0)
        access_warn(list->access, "%s gives no names: %s", space->perf_map_path,
                    has_nul ? "it has NUL bytes, as UTF-16 does; save it as UTF-8"
                            : "no line has the form START SIZE NAME, with the numbers in hex");
    return STATUS_OK;
}

static bool function_at(struct code_list *list, const struct code_record *record, uint64_t address,
                        struct generated_function *function)
{
    (void)list, (void)address;
    *function = (struct generated_function){
        .range = {record->start, record->end}, .pointer = record->start, .name = record->detail, .is_entry = true};
    return true;
}

const struct generator generator_perf_map = {.title = "the perf map", .collect = collect, .function_at = function_at};
