// Depends on all that a copy has to keep: landing pads, personalities, thread-local storage and zeroed data.
#include <cstdio>

namespace
{

thread_local int answer = 42;
volatile char zeroed[1 << 20];

struct Guard {
    ~Guard()
    {
        std::puts("unwound");
    }
};

[[gnu::noinline]] void fail()
{
    Guard guard;
    throw answer;
}

} // namespace

int main()
{
    try {
        fail();
    } catch (int value) {
        int sum = 0;
        for (char byte : zeroed)
            sum += byte;
        std::printf("caught %d %d\n", value, sum);
    }
    return 7;
}
