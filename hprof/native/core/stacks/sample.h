/* Takes the stack and state of every Python thread without stopping any. Taking the GIL would cost the
 * program a switch each time, and would see it only where it lets go, not where it spends its time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define HP_MAX_SAMPLE_DEPTH 255

typedef struct {
    int depth;
    bool calls_out[256]; /* by opcode: a frame that stays at such an instruction is in a C function */
} hp_stack_settings;

/* Adds one stack sample for each thread. The caller's own, if it is a Python thread, starts at the frame
 * that called its innermost one. One caller at a time. */
void hp_sample_threads(const hp_stack_settings *settings);

/* Drops what is remembered from earlier samples. */
void hp_forget_sampled_threads(void);
