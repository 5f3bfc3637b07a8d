// A thread of C's own, and the record of violations, which is here so that a reset does not clear it.

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char summary[200] = "none";
static char first[100];
static long count;

void violate(const char *what, long who) {
    pthread_mutex_lock(&lock);
    if (count++ == 0) snprintf(first, sizeof first, "%s, on %ld", what, who);
    pthread_mutex_unlock(&lock);
}

const char *violations(void) {
    pthread_mutex_lock(&lock);
    if (count > 0) snprintf(summary, sizeof summary, "%ld, the first being: %s", count, first);
    pthread_mutex_unlock(&lock);
    return summary;
}

static void (*callback)(void);
static long pause_micros;

static void *call_for_ever(void *unused) {
    for (;;) {
        callback();
        usleep(pause_micros);
    }
    return unused;
}

// Only the first call starts it, so one thread lasts through every rerun and reset.
void start_calling(void (*function)(void), long micros) {
    if (callback) return;
    callback = function;
    pause_micros = micros;
    pthread_t thread;
    pthread_create(&thread, NULL, call_for_ever, NULL);
}
