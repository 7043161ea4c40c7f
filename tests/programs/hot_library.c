/* Built twice, with a different FACTOR. */
#ifndef FACTOR
#define FACTOR 3
#endif

long scale(long id)
{
    return FACTOR * id + 1000;
}
