#include "target/spellings.h"

#include <string.h>
#include <strings.h>

static bool spells(const char *text, size_t length, const char *name)
{
    return length == strlen(name) && strncasecmp(text, name, length) == 0;
}

bool method_named(const char *text, size_t length, enum unspool_method *method)
{
    for (*method = UNSPOOL_METHOD_SEARCH; *method > UNSPOOL_METHOD_REGISTERS; --*method)
        if (spells(text, length, unspool_method_name(*method)))
            return true;
    return spells(text, length, unspool_method_name(*method));
}

bool end_named(const char *text, size_t length, enum unspool_end *end)
{
    for (*end = UNSPOOL_END_LOOP; *end > UNSPOOL_END_NONE; --*end)
        if (spells(text, length, unspool_end_name(*end)))
            return true;
    return false;
}
