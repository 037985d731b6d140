// libevent and libevent_core each have the locking hooks, and libevent_pthreads sets one's.
#include <event2/event.h>
#include <event2/thread.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include "work.h"

static void* interrupt(void* base) {
    usleep(200000);
    event_base_loopbreak((struct event_base*)base);
    return 0;
}

void work(void) {
    MUST(evthread_use_pthreads() == 0);
    struct event_base* base = event_base_new();
    struct timeval patience = {20, 0};
    pthread_t thread;
    time_t start = time(0);
    event_base_loopexit(base, &patience);
    MUST(pthread_create(&thread, 0, interrupt, base) == 0);
    event_base_dispatch(base);
    pthread_join(thread, 0);
    printf("a loop on %s was woken: %d\n", event_base_get_method(base),
           time(0) - start < patience.tv_sec - 1);
}
