/* The C library's formatting, parsing, sorting, allocation and mathematics. */
#include "workload.h"

#include <fnmatch.h>
#include <math.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int compare_words(const void *a, const void *b)
{
    return strcasecmp(*(char *const *)a, *(char *const *)b);
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(a, b);
}

SEPARATE static int sort_words(char *sentence)
{
    char *words[8], *rest;
    size_t count = 0;
    void *tree = NULL;
    for (char *word = strtok_r(sentence, " ,", &rest); word && count < LENGTH(words);
         word = strtok_r(NULL, " ,", &rest))
        tsearch(words[count++] = strdup(word), &tree, compare_strings);
    qsort(words, count, sizeof *words, compare_words);
    int found = bsearch(&words[1], words, count, sizeof *words, compare_words) != NULL;
    tdelete(words[0], &tree, compare_strings);
    while (count)
        free(words[--count]);
    return found;
}

SEPARATE static int convert_numbers(void)
{
    char text[128], word[16];
    snprintf(text, sizeof text, "%d %-6s %#llx %.3f %g", opaque(-42), "frame", 0x123456789abULL, 2.5 * opaque(3), 1e-7);
    int number;
    unsigned long long wide;
    /* NOLINTNEXTLINE(cert-err34-c): it is sscanf's own code that is wanted */
    int fields = sscanf(text, "%d %15[a-z] %llx", &number, word, &wide);
    double x = strtod("3.25e2", NULL) + (double)strtol("077", NULL, opaque(0));
    double y = pow(x, 0.3) + log(x) + fmod(x, 7.0);
    /* On 32-bit PowerPC these use mffsl, whose new bits an old CPU ignores and QEMU 7.2 refuses. */
#if !defined __powerpc__ || defined __powerpc64__
    y += sin(x) + atan2(x, 2.0);
#endif
    return fields == 3 && y > 0 && wide / (unsigned)opaque(1000) > 1;
}

SEPARATE static int format_date(void)
{
    time_t moment = 86400 * (time_t)opaque(11000);
    struct tm parts;
    char text[64];
    return strftime(text, sizeof text, "%a %d %b %Y %H:%M", gmtime_r(&moment, &parts)) && strstr(text, "Feb 2000") &&
           fnmatch("S?n [0-9]*", text, 0) == 0;
}

SEPARATE static int grow_blocks(void)
{
    char *small = calloc(3, 20), *large = malloc(300000), *grown = realloc(malloc(100), 2000);
    ESCAPE(large);
    memmove(memset(grown, 'x', (size_t)opaque(200)), grown + 3, (size_t)opaque(90));
    int same = memcmp(grown, small, (size_t)opaque(40)) == 0;
    free(small);
    free(large);
    free(grown);
    return !same;
}

static void say_goodbye(void)
{
    printf("%s %5u\n", "done", (unsigned)opaque(7));
}

int exercise_text(void)
{
    char sentence[] = "never Invent, a frame say";
    atexit(say_goodbye);
    return !(sort_words(sentence) & convert_numbers() & format_date() & grow_blocks());
}
