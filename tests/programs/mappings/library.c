/* Needs no relocation, so that it can be mapped by hand. With PADDING it is too large to be read at one go. */
int library_entry(int (*rest)(void));

/* Too large for any gap between other mappings, so that there is room below the library. */
__attribute__((used)) static char room[600000];

#ifdef PADDING
__attribute__((used)) static const char padding[PADDING] = {1};
#endif

__attribute__((noipa)) static int library_inner(int (*rest)(void))
{
    return rest() + 1;
}

int library_entry(int (*rest)(void))
{
    return library_inner(rest) + 1;
}
