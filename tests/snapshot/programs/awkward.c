/* An extension that does what the heap walk must put up with. */
#include <Python.h>

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

typedef struct {
    PyObject_HEAD
    PyObject *held; /* 16 */
    char *data;     /* 24 */
    uint32_t size;  /* 32 */
} Box;

static volatile enum { WORKS, FAULTS, ABORTS, OVERFLOWS, HANGS } traversal;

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
    return traversal == OVERFLOWS ? recurse(depth + 1) + padding[0] : 0;
}

static int traverse_badly(Box *box, visitproc visit, void *arg)
{
    if (traversal == FAULTS)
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
};

static PyObject *set_traversal(PyObject *module, PyObject *number)
{
    traversal = PyLong_AsLong(number);
    Py_RETURN_NONE;
}

/* As a sandbox does: threads may be started, but no processes. */
static PyObject *refuse_forks(PyObject *module, PyObject *unused)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_clone, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JSET, CLONE_THREAD, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
        return PyErr_SetFromErrno(PyExc_OSError);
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
    {"refuse_forks", refuse_forks, METH_NOARGS},
    {"fail_to_allocate", fail_to_allocate, METH_O},
    {"spin_with_gil", spin_with_gil, METH_NOARGS},
    {0},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "awkward", NULL, -1, methods};

PyMODINIT_FUNC PyInit_awkward(void)
{
    PyObject *module = PyModule_Create(&definition);
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (PyModule_AddType(module, &types[i]) < 0)
            return NULL;
    return module;
}
