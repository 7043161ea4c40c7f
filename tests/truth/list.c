/* list RECORDING
 * Prints each file that the recorded program mapped. */
#include "tests/truth/recording.h"

#include <err.h>
#include <string.h>

int main(int count, char **arguments)
{
    if (count != 2)
        errx(2, "usage: list RECORDING");
    struct recording *recording = recording_open(arguments[1], "");
    AUTO_BUFFER struct buffer paths = {0};
    for (unsigned version = 0; recording_next(recording); version = recording->map_version) {
        for (size_t i = 0; version != recording->map_version && i < recording->image.regions.count; i++) {
            const struct region *region = &recording->image.regions.items[i];
            char line[sizeof region->path + 2];
            snprintf(line, sizeof line, "\n%s\n", region->path);
            if (region_is_file(region) && !strstr(buffer_string(&paths), line)) {
                buffer_add_string(&paths, line);
                puts(region->path);
            }
        }
    }
    recording_close(recording);
    return 0;
}
