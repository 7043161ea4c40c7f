/* Built twice, with a different FACTOR. */
long scale(long id)
{
    return FACTOR * id + 1000;
}
