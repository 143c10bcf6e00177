/* Types that hold an object in each way that the collector can't see, and some that only seem to. */
#include <Python.h>
#include <structmember.h>
#include <sys/mman.h>

enum { FIELD, BOX, POOLED_BOX, VECTOR, CHAIN, INSIDE, ARENA, DANGLING, BORROWED };

typedef struct {
    PyObject_HEAD
    long way;
    PyObject *reported, *member;
    void *data;
} Holder;

/* A library's own allocator, whose blocks have no headers. It never reuses one. */
static void *from_arena(size_t size)
{
    static char *next;
    if (next == NULL)
        next = mmap(NULL, 16 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return (next += size) - size;
}

/* As std::make_shared lays it out: the holder points past the counts. */
typedef struct {
    long uses, unused[5];
    PyObject *object;
} Shared;

static Shared *shared_of(Holder *self)
{
    return (Shared *)((char *)self->data - offsetof(Shared, object));
}

static PyObject **place_of(Holder *self)
{
    switch (self->way) {
    case FIELD:
    case BORROWED:
        return (PyObject **)&self->data;
    case VECTOR:
        return (PyObject **)self->data + 37;
    case CHAIN:
        return ((PyObject ****)self->data)[1][2] + 1;
    case ARENA:
        return ((PyObject ***)self->data)[1];
    case DANGLING:
        return (PyObject **)self->data + 3;
    default:
        return self->data;
    }
}

static PyObject *holder_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    long way;
    PyObject *object;
    if (!PyArg_ParseTuple(args, "lO", &way, &object))
        return NULL;
    Holder *self = (Holder *)type->tp_alloc(type, 0);
    self->way = way;
    if (way == BOX || way == VECTOR || way == DANGLING)
        self->data = calloc(way == VECTOR ? 40 : 4, sizeof(void *));
    if (way == POOLED_BOX)
        self->data = PyMem_Calloc(2, sizeof(void *));
    if (way == CHAIN) {
        void ***first = self->data = calloc(2, sizeof(void *));
        first[1] = calloc(3, sizeof(void *));
        first[1][2] = calloc(2, sizeof(void *));
    }
    if (way == INSIDE) {
        self->data = &((Shared *)calloc(1, sizeof(Shared)))->object;
        shared_of(self)->uses = 1;
    }
    if (way == ARENA)
        ((void **)(self->data = from_arena(16)))[1] = from_arena(16);
    *place_of(self) = way == BORROWED ? object : Py_NewRef(object);
    if (way == DANGLING) /* the missing Py_DECREF */
        free(self->data);
    return (PyObject *)self;
}

static void holder_dealloc(Holder *self)
{
    if (PyType_IS_GC(Py_TYPE(self)))
        PyObject_GC_UnTrack(self);
    if (self->way < DANGLING && (self->way != INSIDE || --shared_of(self)->uses == 0))
        Py_CLEAR(*place_of(self)); /* the blocks are too small to matter, and stay */
    Py_CLEAR(self->reported);
    Py_CLEAR(self->member);
    Py_TYPE(self)->tp_free(self);
}

static int holder_traverse(Holder *self, visitproc visit, void *arg)
{
    Py_VISIT(self->reported);
    return 0;
}

/* Another holder of the same block, as a copy of a shared_ptr is. */
static PyObject *holder_share(Holder *self, PyObject *unused)
{
    Holder *copy = (Holder *)Py_TYPE(self)->tp_alloc(Py_TYPE(self), 0);
    copy->way = INSIDE, copy->data = self->data;
    shared_of(self)->uses++;
    return (PyObject *)copy;
}

/* Notes another holder and its block, and owns neither, as pybind11's table of instances does. */
static PyObject *holder_index(Holder *self, Holder *other)
{
    static size_t count;
    void **entries = self->data = realloc(count ? self->data : NULL, (count + 2) * sizeof *entries);
    entries[count++] = other->data;
    entries[count++] = other;
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"share", (PyCFunction)holder_share, METH_NOARGS}, {"index", (PyCFunction)holder_index, METH_O}, {NULL}};
static PyMemberDef members[] = {{"member", T_OBJECT, offsetof(Holder, member)}, {NULL}};

static PyTypeObject plain = {
    PyVarObject_HEAD_INIT(NULL, 0) "hiding.Plain", sizeof(Holder), .tp_new = holder_new,
    .tp_dealloc = (destructor)holder_dealloc, .tp_methods = methods, .tp_members = members};
static PyTypeObject tracked = {
    PyVarObject_HEAD_INIT(NULL, 0) "hiding.Tracked", sizeof(Holder), .tp_new = holder_new,
    .tp_dealloc = (destructor)holder_dealloc, .tp_flags = Py_TPFLAGS_HAVE_GC,
    .tp_traverse = (traverseproc)holder_traverse};

PyMODINIT_FUNC PyInit_hiding(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "hiding"};
    PyObject *module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    PyModule_AddType(module, &plain);
    PyModule_AddType(module, &tracked);
    return module;
}
