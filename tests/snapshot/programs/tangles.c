/* Native structures that would lead a naive search over the same words again and again, or into a file. */
#include <Python.h>
#include <sys/mman.h>

typedef struct {
    PyObject_HEAD
    void *data;
} Node;

static void dealloc(PyObject *self)
{
    Py_TYPE(self)->tp_free(self); /* what it holds is leaked */
}

static int traverse(PyObject *self, visitproc visit, void *arg)
{
    return 0;
}

static PyTypeObject plain = {PyVarObject_HEAD_INIT(NULL, 0) "tangles.Plain", sizeof(Node), .tp_dealloc = dealloc};
static PyTypeObject tracked = {
    PyVarObject_HEAD_INIT(NULL, 0) "tangles.Tracked", sizeof(Node), .tp_dealloc = dealloc,
    .tp_flags = Py_TPFLAGS_HAVE_GC, .tp_traverse = traverse};

static Node *node(PyTypeObject *type, void *data)
{
    Node *made = (Node *)type->tp_alloc(type, 0);
    made->data = data;
    return made;
}

/* A parent holds its children, and each of them points to it. */
static PyObject *family(PyObject *module, PyObject *number)
{
    size_t count = PyLong_AsSize_t(number);
    Node **children = calloc(count, sizeof *children);
    for (size_t i = 0; i < count; i++)
        children[i] = node(&tracked, children);
    Py_RETURN_NONE;
}

/* Only the one before it tells of each link. */
static PyObject *chain(PyObject *module, PyObject *number)
{
    Node *first = NULL;
    for (size_t left = PyLong_AsSize_t(number); left > 0; left--)
        first = node(&plain, first);
    node(&tracked, first);
    Py_RETURN_NONE;
}

/* A list in a library's own arena. The number after each link looks like a length, and each value is far away. */
static PyObject *arena(PyObject *module, PyObject *number)
{
    struct item {
        struct item *next;
        size_t key;
        void *value;
    };
    size_t count = PyLong_AsSize_t(number), size = 8 << 20;
    struct item *items = memset(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 0, size);
    for (size_t i = 1; i <= count; i++)
        items[i] = (struct item){&items[i - 1], (count - i) * sizeof *items, malloc(8)};
    return (PyObject *)node(&plain, &items[count]);
}

/* An array with one pointer, and room for many more. */
static PyObject *reserved(PyObject *module, PyObject *size)
{
    void **items = calloc(PyLong_AsSize_t(size), 1);
    items[0] = malloc(8);
    return (PyObject *)node(&plain, items);
}

/* A pointer with a length. */
static PyObject *range_at(PyObject *module, PyObject *address)
{
    size_t *range = calloc(2, sizeof *range);
    range[0] = PyLong_AsSize_t(address), range[1] = 8;
    return (PyObject *)node(&plain, range);
}

/* A count and the address of a mapped file or device, which together look like the start of an object. */
static PyObject *mapped(PyObject *module, PyObject *fd)
{
    size_t *box = calloc(4, sizeof *box);
    box[0] = 1;
    box[1] = (size_t)mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, (int)PyLong_AsLong(fd), 0);
    node(&tracked, box);
    return PyLong_FromSize_t(box[1]);
}

PyMODINIT_FUNC PyInit_tangles(void)
{
    static PyMethodDef methods[] = {
        {"family", family, METH_O}, {"chain", chain, METH_O}, {"arena", arena, METH_O},
        {"reserved", reserved, METH_O}, {"range_at", range_at, METH_O}, {"mapped", mapped, METH_O}, {NULL}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tangles", .m_methods = methods};
    PyObject *module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    PyModule_AddType(module, &plain);
    PyModule_AddType(module, &tracked);
    return module;
}
