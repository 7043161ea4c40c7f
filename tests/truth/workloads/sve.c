/* Frames whose size depends on the vector length. It stands in for shapes.c. */
#include "workload.h"

#ifdef __ARM_FEATURE_SVE
#include <arm_sve.h>

SEPARATE static int scalar_work(int value)
{
    return opaque(value) + 1;
}

SEPARATE static long spills_in_a_leaf(int value)
{
    svint32_t first = svdup_s32(value), second = svindex_s32(0, value);
    ESCAPE(&first);
    ESCAPE(&second);
    return svaddv(svptrue_b32(), svadd_x(svptrue_b32(), first, second));
}

/* Taking a vector makes it save z8 to z23 and p4 to p15 around an ordinary call. */
SEPARATE static svint32_t saves_vectors(svint32_t vector)
{
    return svadd_x(svptrue_b32(), vector, scalar_work((int)spills_in_a_leaf(1)));
}

SEPARATE static long large_and_variable(int size)
{
    svint32_t vectors = saves_vectors(svdup_s32(size));
    char fixed[300], variable[size];
    ESCAPE(&vectors);
    ESCAPE(fixed);
    ESCAPE(variable);
    return svaddv(svptrue_b32(), saves_vectors(vectors));
}

int exercise_shapes(void)
{
    return large_and_variable(opaque(40)) == 0;
}
#endif
