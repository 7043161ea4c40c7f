#include "workload.h"

#define RUN_WORKLOAD(name) failures += exercise_##name && exercise_##name() != 0;

int main(void)
{
    int failures = 0;
    WORKLOADS(RUN_WORKLOAD)
    return failures;
}
