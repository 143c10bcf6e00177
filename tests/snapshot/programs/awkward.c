/* An extension that does what the heap walk must put up with. */
#include <Python.h>

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

typedef struct {
    PyObject_HEAD
    PyObject *held; /* 16 */
    char *data;     /* 24 */
    uint32_t size;  /* 32 */
} Box;

static volatile enum { WORKS, FAULTS, ABORTS, OVERFLOWS, HANGS, FAULTS_SECOND, NEEDS_STACK } traversal;
static _Atomic int is_fault_wanted, has_faulted;

static PyObject *new_box(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    Box *box = (Box *)type->tp_alloc(type, 0);
    if (!PyArg_ParseTuple(arguments, "O|I", &box->held, &box->size))
        return NULL;
    Py_INCREF(box->held);
    box->data = box->size ? memset(malloc(box->size), 1, box->size) : NULL;
    return (PyObject *)box;
}

static int traverse(Box *box, visitproc visit, void *arg)
{
    Py_VISIT(box->held);
    return 0;
}

static int recurse(int depth)
{
    volatile char padding[256] = {0};
    int goes_on = traversal == OVERFLOWS || (traversal == NEEDS_STACK && depth < 500);
    return goes_on ? recurse(depth + 1) + padding[0] : 0;
}

static int traverse_badly(Box *box, visitproc visit, void *arg)
{
    while (traversal == FAULTS_SECOND && !has_faulted)
        is_fault_wanted = 1;
    if (traversal == FAULTS || traversal == FAULTS_SECOND)
        *(volatile int *)8 = 1;
    if (traversal == ABORTS)
        abort();
    while (traversal == HANGS)
        continue;
    return recurse(0) + traverse(box, visit, arg);
}

/* As Cython writes it for `cdef public object held`. */
static PyObject *get_held(Box *box, void *unused)
{
    Py_INCREF(box->held);
    return box->held;
}

static PyGetSetDef getters[] = {{"held", (getter)get_held}, {0}};

#define BOX(name, ...) {PyVarObject_HEAD_INIT(NULL, 0) "awkward." name, sizeof(Box), .tp_new = new_box, __VA_ARGS__}
static PyTypeObject types[] = {
    BOX("Opaque", .tp_flags = Py_TPFLAGS_BASETYPE),
    BOX("Crashing", .tp_flags = Py_TPFLAGS_HAVE_GC, .tp_traverse = (traverseproc)traverse_badly),
    BOX("WithGetter", .tp_flags = Py_TPFLAGS_HAVE_GC, .tp_traverse = (traverseproc)traverse, .tp_getset = getters),
    /* It has the name of a built-in type, and nothing else of it. */
    {PyVarObject_HEAD_INIT(NULL, 0) "range", sizeof(PyObject), .tp_new = PyType_GenericNew},
};

static PyObject *set_traversal(PyObject *module, PyObject *number)
{
    traversal = PyLong_AsLong(number);
    Py_RETURN_NONE;
}

static void open_page(int number, siginfo_t *info, void *context)
{
    mprotect(info->si_addr, 1, PROT_READ | PROT_WRITE);
}

static void *fault_when_asked(void *unused)
{
    volatile char *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    while (!is_fault_wanted)
        usleep(1000);
    *page = 1;
    has_faulted = 1;
    return NULL;
}

/* As a virtual machine does: a thread that faults on purpose, and a handler that lets it go on. */
static PyObject *start_faulting_thread(PyObject *module, PyObject *unused)
{
    pthread_t thread;
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = open_page, .sa_flags = SA_SIGINFO}, NULL);
    pthread_create(&thread, NULL, fault_when_asked, NULL);
    pthread_detach(thread);
    Py_RETURN_NONE;
}

static volatile int is_spinning, has_failed;

/* Without the GIL, asks for more than there is; if told to, only once another thread spins. */
static PyObject *fail_to_allocate(PyObject *module, PyObject *awaits_spinner)
{
    Py_BEGIN_ALLOW_THREADS
    while (awaits_spinner == Py_True && !is_spinning)
        usleep(1000);
    void *volatile block = malloc((size_t)1 << 60);
    has_failed = block == NULL;
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static PyObject *spin_with_gil(PyObject *module, PyObject *unused)
{
    for (is_spinning = 1; !has_failed;)
        continue;
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"set_traversal", set_traversal, METH_O},
    {"start_faulting_thread", start_faulting_thread, METH_NOARGS},
    {"fail_to_allocate", fail_to_allocate, METH_O},
    {"spin_with_gil", spin_with_gil, METH_NOARGS},
    {0},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "awkward", NULL, -1, methods};

PyMODINIT_FUNC PyInit_awkward(void)
{
    PyObject *module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (PyModule_AddType(module, &types[i]) < 0)
            return NULL;
    return module;
}
