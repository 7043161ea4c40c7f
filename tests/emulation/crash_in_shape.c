/* crash_in_shape NUMBER: calls that shape through a pointer, with a null pointer to read. */
#include <stdlib.h>

typedef void shape(const int *pointer);
shape calls_misaligned, moves_sp_in_a_loop, keeps_its_frame_in_scratch, switches_unchecked, interprets,
    keeps_sp_beyond_an_array, jumps_over_a_subroutine;

int main(int count, char **arguments)
{
    static shape *const shapes[] = {calls_misaligned,       moves_sp_in_a_loop, keeps_its_frame_in_scratch,
                                    switches_unchecked,     interprets,         keeps_sp_beyond_an_array,
                                    jumps_over_a_subroutine};
    shapes[strtoul(arguments[count - 1], NULL, 10)](NULL);
    return 1;
}
