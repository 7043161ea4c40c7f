#include "cli/symbolize/json_members.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

void json_read_object(struct json_reader *reader, const struct json_member *members, void *into)
{
    if (!json_enter(reader, '{'))
        return;
    for (const char *key; (key = json_next_member(reader));) {
        const struct json_member *member = members;
        while (member->key && strcmp(member->key, key) != 0)
            member++;
        if (!member->key)
            json_skip(reader);
        else if (!member->is_array)
            member->read(reader, (char *)into + member->offset);
        else if (json_enter(reader, '['))
            while (json_next_item(reader))
                member->read(reader, (char *)into + member->offset);
    }
}

static void read_integer(struct json_reader *reader, struct optional_number *number, unsigned base_of_strings)
{
    const char *text = json_scalar(reader);
    *number = (struct optional_number){.is_given = text};
    if (text && !text_parse_number(text, reader->is_string ? base_of_strings : 10, &number->value))
        json_fail(reader, "a number or an address is malformed");
}

void json_read_number(struct json_reader *reader, void *into)
{
    read_integer(reader, into, 10);
}

void json_read_address(struct json_reader *reader, void *into)
{
    read_integer(reader, into, 16);
}

void json_read_flag(struct json_reader *reader, void *into)
{
    const char *text = json_scalar(reader);
    bool *flag = into;
    *flag = text && strcasecmp(text, "true") == 0;
    if (text && !*flag && strcasecmp(text, "false") != 0)
        json_fail(reader, "true or false was expected");
}

void json_read_string(struct json_reader *reader, void *into)
{
    const char *text = json_scalar(reader);
    char **string = into;
    free(*string);
    *string = text ? strdup(text) : NULL;
    if (text && !*string)
        json_fail(reader, json_no_memory);
}
