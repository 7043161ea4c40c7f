// Compiled twice. The unit with APART has the virtual method, and so is the only one to describe the class.
#include <cstdio>

namespace shop
{
struct Root {
    int root = 1;
};

struct Keyed : virtual Root {
    virtual int key();
    int own = 2;
};

template <typename Type, unsigned long Size> struct Box {
    int boxed = 3;
};

struct Crate : Box<const Box<long long, 1> *, 2> {
    Keyed keyed;
    int (Keyed::*method)() = nullptr;
};

#ifdef APART
int Keyed::key()
{
    return own;
}
#else
__attribute__((noipa)) int hold(Crate &crate)
{
    std::puts("ready");
    std::fflush(stdout);
    return std::getchar() + crate.boxed;
}
#endif
} // namespace shop

#ifndef APART
int main()
{
    shop::Crate crate;
    return shop::hold(crate) + 1;
}
#endif
