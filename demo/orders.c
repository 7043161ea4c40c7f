/* The program that `make demo` debugs. It crashes in a callback from a library that has no unwind tables, frame
 * pointers or symbols, while a second thread waits. */
#include "ledger.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

struct customer {
    int discount;
};

struct order {
    int price;
    const struct customer *customer;
};

static inline int discounted(const struct order *order)
{
    return order->price - order->customer->discount;
}

static int price_order(const void *entry)
{
    return discounted(entry);
}

__attribute__((noinline)) static void close_day(const struct order *orders, size_t count)
{
    printf("total: %d\n", ledger_sum(orders, count, sizeof *orders, price_order));
}

static void *await_orders(void *started)
{
    pthread_barrier_wait(started);
    for (;;)
        pause();
}

int main(void)
{
    static pthread_barrier_t started;
    pthread_t listener;
    pthread_barrier_init(&started, NULL, 2);
    pthread_create(&listener, NULL, await_orders, &started);
    pthread_barrier_wait(&started);

    static const struct customer regular = {5};
    const struct order orders[] = {{20, &regular}, {35, &regular}, {12, NULL}};
    close_day(orders, sizeof orders / sizeof *orders);
    return 0;
}
