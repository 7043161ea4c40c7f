#include "target/debug/launch.h"

#include <stdlib.h>

void launch_settings_clear_environment(struct launch_settings *settings)
{
    while (settings->environment.count > 0)
        free(settings->environment.items[--settings->environment.count]);
}

void launch_settings_free(struct launch_settings *settings)
{
    launch_settings_clear_environment(settings);
    free(settings->environment.items);
    free(settings->directory);
    for (size_t i = 0; i < COUNT_OF(settings->stream_paths); i++)
        free(settings->stream_paths[i]);
}
