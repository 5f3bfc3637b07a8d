// The C twin of empty.flan. SCHEDULE is given when it is compiled.
#include <stdio.h>
#include <stdlib.h>

enum { CHUNK = 16 };

static long last_loop;

int main(int argc, char **argv) {
    long loops = argc > 1 ? atol(argv[1]) : 100;
    for (long number = 0; number < loops; number++) {
#pragma omp parallel for schedule(SCHEDULE)
        for (long i = 0; i < 64; i++)
            if (i == 0) last_loop = number;
    }
    printf("%ld\n", last_loop);
    return 0;
}
