/* A walk that is made to learn about the chip's state, before the one that is shown. */
#pragma once

#include "target/firmware/firmware.h"

enum {
    SURVEY_FRAME_LIMIT = 4096,
};

struct survey_frame {
    struct unspool_frame frame;
    struct unspool_registers registers;
    unsigned exception; /* that a Cortex-M is handling in this frame */
    bool is_thumb;
};

struct survey {
    ARRAY(struct survey_frame) frames;
    enum unspool_end end;
};

struct survey survey_stack(const struct firmware *firmware, const struct unspool_registers *registers);

/* The index of the outermost frame that an exception interrupted; 0 if there is none. */
size_t survey_last_interrupted(const struct survey *survey);

/* NULL if it has no frame. */
static inline const struct survey_frame *survey_last(const struct survey *survey)
{
    return survey->frames.count ? &survey->frames.items[survey->frames.count - 1] : NULL;
}

void survey_free(struct survey *survey);

#define AUTO_SURVEY __attribute__((cleanup(survey_free)))
