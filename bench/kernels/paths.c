// The C twin of paths.flan.
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_SIZE = 3, SIDE = 300 };

typedef struct { int32_t x, y; } Square;
typedef struct { bool *walls; int32_t *distances; Square *queue; int64_t length, capacity; } Maze;

static const Square steps[] = {{1, 0}, {-1, 0}, {0, 1}, {0, -1}};

static int32_t place(Square square) { return square.y * SIDE + square.x; }

static bool is_open(const Maze *maze, Square square) {
    return square.x >= 0 && square.x < SIDE && square.y >= 0 && square.y < SIDE && !maze->walls[place(square)] &&
           maze->distances[place(square)] < 0;
}

static void push(Maze *maze, Square square) {
    if (maze->length == maze->capacity) {
        maze->capacity = maze->capacity ? 2 * maze->capacity : 4;
        maze->queue = realloc(maze->queue, maze->capacity * sizeof square);
    }
    maze->queue[maze->length++] = square;
}

static int64_t flood(Maze *maze, Square start) {
    for (int i = 0; i < SIDE * SIDE; i++)
        maze->distances[i] = -1;
    maze->length = 0;
    push(maze, start);
    maze->distances[place(start)] = 0;
    int64_t sum = 0;
    for (int64_t done = 0; done < maze->length; done++) {
        Square here = maze->queue[done];
        int32_t distance = maze->distances[place(here)];
        sum += distance;
        for (int i = 0; i < 4; i++) {
            Square there = {here.x + steps[i].x, here.y + steps[i].y};
            if (is_open(maze, there)) {
                maze->distances[place(there)] = distance + 1;
                push(maze, there);
            }
        }
    }
    return sum;
}

int main(int argc, char **argv) {
    int64_t n = argc > 1 ? atoll(argv[1]) : DEFAULT_SIZE, total = 0;
    Maze maze = {calloc(SIDE * SIDE, sizeof(bool)), calloc(SIDE * SIDE, sizeof(int32_t)), NULL, 0, 0};
    uint32_t seed = 1;
    for (int i = 0; i < SIDE * SIDE; i++) {
        seed = seed * 1664525 + 1013904223;
        maze.walls[i] = seed >> 24 < 64;
    }
    for (int32_t i = 0; i < n; i++)
        total += flood(&maze, (Square){i * 7 % SIDE, i * 13 % SIDE});
    printf("total %" PRId64 "\n", total);
    return 0;
}
