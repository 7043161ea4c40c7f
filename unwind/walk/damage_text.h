/* How a `struct unspool_damage` is shown, by the command, the server and the crash handler alike. */
#pragma once

#include <inttypes.h>

#define DAMAGE_FORMAT \
    "damage: a %s is 0x%" PRIx64 ", and the %" PRIu64 " bytes from 0x%" PRIx64 " are lost; beyond them, most likely:"
#define DAMAGE_ARGUMENTS(damage)                                                                                   \
    (damage).is_frame_pointer ? "frame pointer" : "return address", (damage).value, (damage).end - (damage).start, \
        (damage).start

#define DAMAGE_JSON_FORMAT                                                                                             \
    "\"damage\": {\"kind\": \"%s\", \"value\": \"0x%" PRIx64 "\", \"start\": \"0x%" PRIx64 "\", \"end\": \"0x%" PRIx64 \
    "\"}"
#define DAMAGE_JSON_ARGUMENTS(damage) \
    (damage).is_frame_pointer ? "frame-pointer" : "return-address", (damage).value, (damage).start, (damage).end
