/* The links of call_chains.py that leave the stack, or that mislead an unwinder. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

typedef struct step {
    void (*link)(struct step *);
    size_t size;
} step;

static step *handed_over;

/* A page that faults lies on either side. */
static char *new_stack(size_t size)
{
    size_t page = getpagesize(), whole = (size + page - 1) / page * page;
    char *pages = mmap(NULL, whole + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages + page, whole, PROT_READ | PROT_WRITE) != 0)
        abort();
    return pages + page;
}

static void drop_stack(char *stack, size_t size)
{
    munmap(stack - getpagesize(), size + 2 * getpagesize());
}

void allocate(step *at)
{
    at->size = (size_t)malloc(at->size);
}

void in_coroutine(void)
{
    handed_over->link(handed_over);
}

void to_coroutine(step *at)
{
    ucontext_t here, there;
    getcontext(&there);
    char *stack = new_stack(at->size);
    there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = at->size};
    there.uc_link = &here;
    makecontext(&there, in_coroutine, 0);
    handed_over = at + 1;
    swapcontext(&here, &there);
    drop_stack(stack, at->size);
}

void *in_thread(void *next)
{
    ((step *)next)->link(next);
    return NULL;
}

void to_thread(step *at)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN + at->size);
    if (pthread_create(&thread, &attributes, in_thread, at + 1) != 0)
        abort();
    pthread_join(thread, NULL);
}

void in_handler(int number)
{
    handed_over->link(handed_over);
}

void to_handler(step *at)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler, .sa_flags = SA_NODEFER}, NULL);
    handed_over = at + 1;
    raise(SIGUSR1);
}

void to_handler_stack(step *at)
{
    char *stack = new_stack(at->size);
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = at->size}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = in_handler, .sa_flags = SA_ONSTACK}, NULL);
    handed_over = at + 1;
    raise(SIGUSR2);
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    drop_stack(stack, at->size);
}

#ifdef __x86_64__
#define FUNCTION(name, body)                                                                                 \
    __asm__(".text\n .globl " #name "\n .type " #name ", @function\n" #name ":\n .cfi_startproc\n" body      \
            "ret\n .cfi_endproc\n .size " #name ", .-" #name)

/* Its table puts the return address just past the end of the new stack. */
void on_other_stack(step *next, char *top);
FUNCTION(on_other_stack, "push %rbx\n .cfi_def_cfa_offset 16\n mov %rsp, %rbx\n mov %rsi, %rsp\n call *(%rdi)\n"
                         "mov %rbx, %rsp\n pop %rbx\n");

void to_other_stack(step *at)
{
    char *stack = new_stack(at->size);
    on_other_stack(at + 1, stack + at->size);
    drop_stack(stack, at->size);
}

/* Its table calls %rbp a frame pointer, but that is at->size, which may be anything. */
FUNCTION(false_frame_pointer, "push %rbp\n .cfi_def_cfa %rbp, 16\n mov 8(%rdi), %rbp\n add $16, %rdi\n"
                              "call *(%rdi)\n pop %rbp\n");

/* It pushes at->size without telling its table, which takes that for the return address. */
FUNCTION(untold_push, "push 8(%rdi)\n add $16, %rdi\n call *(%rdi)\n pop %rax\n");
#endif
