#include "target/firmware/survey.h"

#include "arch/arm/cortex_m.h"
#include "unwind/walk/walker.h"

#include <stdlib.h>

struct survey survey_stack(const struct firmware *firmware, const struct unspool_registers *registers)
{
    struct survey survey = {.end = UNSPOOL_END_FRAME_LIMIT};
    struct unspool_walker *walker = shared_walker();
    if (!walker)
        return survey;
    unspool_walk_begin(walker, target_space(firmware->target), registers,
                       &(struct unspool_walk_options){.max_frames = SURVEY_FRAME_LIMIT});
    for (struct survey_frame found = {0}; unspool_walk_step(walker, &found.frame);) {
        found.registers = *unspool_walk_registers(walker);
        found.is_thumb = firmware->arch == &arch_arm && walker->current->location.at.mode & ARM_MODE_THUMB;
        if (found.frame.exact_pc && firmware->arch == &arch_cortex_m)
            found.exception = cortex_m_exception(&found.registers);
        if (!ARRAY_ADD(&survey.frames, found))
            return survey;
    }
    survey.end = unspool_walk_end(walker, NULL);
    return survey;
}

size_t survey_last_interrupted(const struct survey *survey)
{
    size_t index = survey->frames.count;
    while (index > 0 && survey->frames.items[index - 1].frame.method != UNSPOOL_METHOD_EXCEPTION)
        index--;
    return index ? index - 1 : 0;
}

void survey_free(struct survey *survey)
{
    free(survey->frames.items);
}
