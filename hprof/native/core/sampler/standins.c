/* Lets the core link until the sampler's parts are in. */
#include "sampler/sampler.h"
#include "sampler/countdown.h"
#include "sampler/ledger.h"
#pragma GCC diagnostic ignored "-Wunused-parameter"
HP_THREAD_LOCAL uint64_t hp_countdown;
_Atomic uint8_t hp_filter[1 << HP_FILTER_BITS];
hp_verdict hp_judge_request(size_t s) { hp_countdown = HP_GUARD_STRIDE - 1; return (hp_verdict){0, !hp_guard_check(s)}; }
void hp_request_failed(size_t s) { hp_guard_allocation_failed(s); }
void hp_note_allocation(const hp_allocation *a) {}
void hp_note_free(const void *a) {}
void hp_note_unmap(const void *a, size_t s) {}
void hp_resize_begin(hp_resize *r, const void *a) {}
void hp_resize_failed(const hp_resize *r) {}
void hp_resize_end(const hp_resize *r, const hp_allocation *a) {}
void hp_forget_code_addresses(void) {}
void hp_stack_sample_add(uint32_t t, uint32_t i, hp_thread_state s, hp_stack_id k) {}
hp_stack_id hp_stack_of_thread_to_depth(PyThreadState *t, int d) { return 0; }
void hp_stack_sample_set_interval(uint64_t i) {}
uint64_t hp_next_seq(void) { static _Atomic uint64_t seq; return ++seq; }
