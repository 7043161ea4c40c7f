/* The heavier parts of the C library: regular expressions, streams, directories, wide text and the vDSO. */
#include "workload.h"

#include <dirent.h>
#include <getopt.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <wchar.h>

SEPARATE static int match_expression(void)
{
    regex_t expression;
    regmatch_t groups[3];
    if (regcomp(&expression, "(a|bc)+([0-3]{2})$", REG_EXTENDED) != 0)
        return 0;
    int matched = regexec(&expression, "xabc12", LENGTH(groups), groups, 0) == 0;
    regfree(&expression);
    return matched;
}

SEPARATE static int use_streams(void)
{
    char *text = NULL, *line = NULL;
    size_t size = 0, capacity = 0;
    FILE *out = open_memstream(&text, &size);
    fprintf(out, "%2$s %1$a\n%3$Lf %4$ls\n", 0.75, strerror(2), 2.5L, L"wide");
    fclose(out);
    FILE *in = fmemopen(text, size, "r");
    int ok = getline(&line, &capacity, in) > 0 && ungetc(fgetc(in), in) == '2' && fseek(in, 0, SEEK_SET) == 0;
    fclose(in);
    free(line);
    free(text);
    return ok;
}

SEPARATE static int use_files(void)
{
    DIR *directory = opendir("/");
    struct stat status;
    char *path = realpath("/dev/../dev/null", NULL);
    FILE *file = fopen(path, "w");
    int ok = readdir(directory) && stat(path, &status) == 0 && fwrite("x", 1, 1, file) == 1 && fclose(file) == 0;
    free(path);
    return ok && closedir(directory) == 0;
}

SEPARATE static int use_clock_and_options(void)
{
    static const struct option options[] = {{"depth", required_argument, NULL, 'd'}, {0}};
    char *arguments[] = {"tool", "--dep=3", NULL};
    struct timespec now;
    struct tm date = {.tm_year = 99, .tm_mday = 45};
    return clock_gettime(CLOCK_MONOTONIC, &now) == 0 && mktime(&date) > 0 && setenv("DEPTH", "3", 1) == 0 &&
           getopt_long(2, arguments, "d:", options, NULL) == 'd';
}

int exercise_system(void)
{
    return !(match_expression() & use_streams() & use_files() & use_clock_and_options());
}
