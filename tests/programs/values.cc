// References, base classes and members that are reached through `this`.
#include <cstdio>

namespace shop
{
int opened = 9;

struct Base {
    int id = 4;
};

struct Till : Base {
    long total = 120;
    __attribute__((noinline)) int ring(const long &price, Base &other)
    {
        std::puts("ready");
        std::fflush(stdout);
        int key = std::getchar();
        return key + id + other.id + static_cast<int>(total + price);
    }
};
} // namespace shop

int main(int argc, char **)
{
    shop::Till till;
    shop::Base other;
    long price = 30 + argc;
    __asm__ volatile("" : : "g"(&till), "g"(&other), "g"(&price) : "memory");
    return till.ring(price, other) + shop::opened;
}
