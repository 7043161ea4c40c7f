/* The entry point under qemu-xtensa, and the division that an ESP8266 has in its ROM. */
__asm__(".text\n.balign 4\n.globl _start\n.type _start, @function\n_start:\n"
        "call0 main\nmov a6, a2\nmovi a2, 118\nsyscall\n1: j 1b\n.size _start, . - _start");

int __divsi3(int dividend, int divisor);

int __divsi3(int dividend, int divisor)
{
    unsigned left = dividend < 0 ? -(unsigned)dividend : (unsigned)dividend;
    unsigned right = divisor < 0 ? -(unsigned)divisor : (unsigned)divisor, quotient = 0;
    for (int bit = 31; bit >= 0; bit--) {
        if (left >> bit >= right) {
            left -= right << bit;
            quotient |= 1U << bit;
        }
    }
    return (int)((dividend < 0) != (divisor < 0) ? -quotient : quotient);
}
