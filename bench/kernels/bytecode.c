// The C twin of bytecode.flan.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_SIZE = 300 };

typedef struct {
    enum { PUSH, LOAD, STORE, ADD, MULTIPLY, HALVE, ODD, LESS, JUMP, JUMP_UNLESS, HALT } kind;
    int64_t operand;
} Op;

static int64_t execute(const Op *code, int64_t start) {
    int64_t stack[16] = {0}, slots[] = {start, 0}, top = 0, next = 0;
    for (;;) {
        Op op = code[next++];
        switch (op.kind) {
        case PUSH: stack[top++] = op.operand; break;
        case LOAD: stack[top++] = slots[op.operand]; break;
        case STORE: slots[op.operand] = stack[--top]; break;
        case ADD: top--; stack[top - 1] += stack[top]; break;
        case MULTIPLY: top--; stack[top - 1] *= stack[top]; break;
        case HALVE: stack[top - 1] >>= 1; break;
        case ODD: stack[top - 1] &= 1; break;
        case LESS: top--; stack[top - 1] = stack[top - 1] < stack[top]; break;
        case JUMP: next = op.operand; break;
        case JUMP_UNLESS: if (stack[--top] == 0) next = op.operand; break;
        case HALT: return slots[1];
        }
    }
}

int main(int argc, char **argv) {
    int64_t n = argc > 1 ? atoll(argv[1]) : DEFAULT_SIZE, total = 0;
    Op code[] = {{PUSH, 1}, {LOAD, 0}, {LESS, 0}, {JUMP_UNLESS, 22},
                 {LOAD, 1}, {PUSH, 1}, {ADD, 0}, {STORE, 1},
                 {LOAD, 0}, {ODD, 0}, {JUMP_UNLESS, 18},
                 {LOAD, 0}, {PUSH, 3}, {MULTIPLY, 0}, {PUSH, 1}, {ADD, 0}, {STORE, 0}, {JUMP, 0},
                 {LOAD, 0}, {HALVE, 0}, {STORE, 0}, {JUMP, 0},
                 {HALT, 0}};
    for (int64_t start = 1; start < n; start++)
        total += execute(code, start);
    printf("%" PRId64 " steps\n", total);
    return 0;
}
