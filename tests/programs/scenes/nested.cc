// Waits under namespaces, a template, a lambda and a function with a cold part.
#include <stdexcept>
#include <unistd.h>

#define KEEP __attribute__((noinline))
#define INLINE inline __attribute__((always_inline))

volatile int sink;

namespace shop
{
KEEP void await_input(int fd)
{
    char byte;
    sink = write(1, "ready\n", 6) + read(fd, &byte, 1); /* line of await_input */
}

namespace
{
struct Clerk {
    INLINE void serve()
    {
        await_input(sink); /* line of serve */
        sink++;
    }
};
} // namespace

template <typename Action> KEEP void guarded(Action action)
{
    try {
        if (sink)
            throw std::runtime_error("closed");
        action(); /* line of guarded */
    } catch (const std::exception &) {
        sink++;
    }
    sink++;
}

template <typename Item> struct Till {
    INLINE void ring(Item)
    {
        guarded([]() KEEP {                  /* line of ring */
                            Clerk().serve(); /* line of lambda */
        });
        sink++;
    }
};

KEEP void open(long hour)
{
    Till<long>().ring(hour); /* line of open */
}
} // namespace shop

int main()
{
    shop::open(sink); /* line of main */
    return sink;
}
