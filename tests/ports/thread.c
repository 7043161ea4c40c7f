/* Faults in a second thread. */
#include <pthread.h>
#include <stddef.h>

static void *worker(void *pointer)
{
    return *(void *volatile *)pointer;
}

int main(void)
{
    pthread_t thread;
    return pthread_create(&thread, NULL, worker, NULL) || pthread_join(thread, NULL);
}
