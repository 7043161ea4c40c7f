/* Work beside a watched 4 KB: `watch WORK COUNT`. It is built without optimisation. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    TURNS_A_HIT = 10 * 1000 * 1000,
};

struct {
    long neighbour;
    long watched[512];
} data __attribute__((aligned(1 << 16)));

static int nowhere;

static void seldom(long turn)
{
    static long elsewhere[256] __attribute__((aligned(1 << 16)));
    elsewhere[turn % 256] += turn;
    if (turn % TURNS_A_HIT == TURNS_A_HIT - 1)
        data.watched[turn / TURNS_A_HIT % 512]++;
}

static void neighbour(long turn)
{
    data.neighbour = turn;
}

static void described(long turn)
{
    (void)!write(nowhere, &turn, sizeof turn);
}

static void undescribed(long turn)
{
    lseek(nowhere, turn, SEEK_SET);
}

void ready(void)
{
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    void (*work)(long) = strcmp(argv[1], "seldom") == 0      ? seldom
                         : strcmp(argv[1], "neighbour") == 0 ? neighbour
                         : strcmp(argv[1], "described") == 0 ? described
                                                             : undescribed;
    long count = strtol(argv[2], NULL, 10);
    nowhere = open("/dev/null", O_WRONLY);
    ready();
    for (long turn = 0; turn < count; turn++)
        work(turn);
    ready();
    return 0;
}
