// The C twin of allocation.flan.
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { BATCH = 10000, ROUNDS = 200 };

typedef struct { float x, y; int64_t hp; } Enemy;

static void allocate_batch(Enemy **cells) {
    for (int64_t i = 0; i < BATCH; i++) {
        cells[i] = malloc(sizeof(Enemy));
        *cells[i] = (Enemy){.hp = i};
    }
    for (int64_t i = 0; i < BATCH; i++)
        free(cells[i * 7919 % BATCH]);
}

static void *churn(void *unused) {
    Enemy **cells = calloc(BATCH, sizeof *cells);
    for (int64_t round = 0; round < ROUNDS; round++)
        allocate_batch(cells);
    free(cells);
    return unused;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static double nanoseconds(int count) {
    double start = now();
    pthread_t threads[count];
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, churn, NULL);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return (now() - start) / (ROUNDS * BATCH);
}

int main(int argc, char **argv) {
    if (argc < 3) return 1;
    double least = 1e9;
    for (int turn = atoi(argv[2]); turn > 0; turn--) {
        double time = nanoseconds(atoi(argv[1]));
        if (time < least) least = time;
    }
    printf("%.2f\n", least);
    return 0;
}
