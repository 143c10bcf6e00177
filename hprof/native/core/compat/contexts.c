#include "compat/contexts.h"

#include <internal/pycore_context.h>

/* The tree is a hash array mapped trie. Each level takes five more bits of the key's hash. */
#define LEVEL_BITS 5
#define BRANCHES (1 << LEVEL_BITS)
#define MOST_REPLACED_TREES 4096 /* a finalizer may never return */
#define TEST_VARIABLES 96 /* enough for a full node with sparse ones below it */

/* For each bit that is set, a key and its value, or NULL and a further node. */
typedef struct {
    PyObject_VAR_HEAD
    uint32_t bitmap;
    PyObject *pairs[];
} sparse_node;

typedef struct {
    PyObject_HEAD
    PyObject *below[BRANCHES];
    Py_ssize_t count;
} full_node;

static PyTypeObject *sparse_type, *full_type;

static PyObject *root_of(PyObject *context)
{
    PyHamtObject *tree = ((PyContext *)context)->ctx_vars;
    return tree ? (PyObject *)tree->h_root : NULL;
}

/* A third kind of node holds keys whose hashes have the same 32 bits. Such a variable counts as not set. */
static inline PyObject *find(PyObject *node, PyObject *variable, bool only_unshared)
{
    uint64_t wide = (uint64_t)((PyContextVar *)variable)->var_hash;
    uint32_t hash = (uint32_t)wide ^ (uint32_t)(wide >> 32);
    for (hash = Py_MIN(hash, UINT32_MAX - 1); node != NULL; hash >>= LEVEL_BITS) {
        if (only_unshared && Py_REFCNT(node) != 1)
            return NULL;
        if (Py_IS_TYPE(node, full_type)) {
            node = ((full_node *)node)->below[hash % BRANCHES];
            continue;
        }
        const sparse_node *sparse = (sparse_node *)node;
        uint32_t bit = UINT32_C(1) << hash % BRANCHES;
        if (!Py_IS_TYPE(node, sparse_type) || !(sparse->bitmap & bit))
            return NULL;
        PyObject *const *pair = &sparse->pairs[2 * __builtin_popcount(sparse->bitmap & (bit - 1))];
        if (pair[0] != NULL)
            return pair[0] == variable ? pair[1] : NULL;
        node = pair[1];
    }
    return NULL;
}

PyObject *hp_context_value(const PyThreadState *thread, PyObject *variable)
{
    return thread->context ? find(root_of(thread->context), variable, false) : NULL;
}

PyObject *hp_unshared_context_value(const PyThreadState *thread, PyObject *variable)
{
    if (thread->context == NULL || Py_REFCNT(((PyContext *)thread->context)->ctx_vars) != 1)
        return NULL;
    PyObject *value = find(root_of(thread->context), variable, true);
    return value && Py_REFCNT(value) == 1 ? value : NULL;
}

#if PY_VERSION_HEX >= 0x030C0000
void hp_set_context_value(const PyThreadState *Py_UNUSED(thread), PyObject *variable, PyObject *value)
{
    Py_XDECREF(PyContextVar_Set(variable, value));
}

void hp_release_replaced_contexts(const PyThreadState *Py_UNUSED(thread))
{
}
#else
/* Here any allocation may collect, also while the interpreter sets a variable or copies a context. It holds no
 * reference to the tree meanwhile, so a finalizer that replaced the tree would free it in use. */
static PyObject *replaced_trees;

static bool keep_tree(const PyThreadState *thread)
{
    if (thread->context == NULL)
        return true;
    if (replaced_trees == NULL && (replaced_trees = PyList_New(0)) == NULL)
        return false;
    return PyList_GET_SIZE(replaced_trees) < MOST_REPLACED_TREES &&
           PyList_Append(replaced_trees, (PyObject *)((PyContext *)thread->context)->ctx_vars) == 0;
}

void hp_set_context_value(const PyThreadState *thread, PyObject *variable, PyObject *value)
{
    if (thread->interp->gc.collecting && !keep_tree(thread))
        return;
    bool was_enabled = PyGC_Disable();
    PyObject *token = PyContextVar_Set(variable, value);
    if (was_enabled)
        PyGC_Enable();
    ((PyContextVar *)variable)->var_cached = NULL; /* borrowed from a tree that the interrupted call may drop */
    Py_XDECREF(token);
}

void hp_release_replaced_contexts(const PyThreadState *thread)
{
    if (replaced_trees != NULL && !thread->interp->gc.collecting)
        Py_CLEAR(replaced_trees);
}
#endif

static void learn_type(PyObject *node)
{
    PyTypeObject *type = Py_TYPE(node);
    if (strcmp(type->tp_name, "hamt_bitmap_node") == 0 && type->tp_basicsize == offsetof(sparse_node, pairs))
        sparse_type = type;
    else if (strcmp(type->tp_name, "hamt_array_node") == 0 && type->tp_basicsize == sizeof(full_node))
        full_type = type;
}

/* A variable's hash comes from its name and its address. The addresses alone may differ in too few bits. */
static int finds_new_variable(PyObject *context, int number)
{
    char name[32];
    snprintf(name, sizeof name, "hprof test %d", number);
    PyObject *variable = PyContextVar_New(name, NULL);
    PyObject *token = variable ? PyContextVar_Set(variable, Py_Ellipsis) : NULL;
    int result = token ? 0 : -1;
    if (token && PyThreadState_Get()->context == context && Py_TYPE(context)->tp_basicsize == sizeof(PyContext) &&
        Py_TYPE(((PyContext *)context)->ctx_vars)->tp_basicsize == sizeof(PyHamtObject)) {
        learn_type(root_of(context));
        result = find(root_of(context), variable, false) == Py_Ellipsis;
    }
    Py_XDECREF(token);
    Py_XDECREF(variable);
    return result;
}

int hp_contexts_prepare(void)
{
    PyObject *context = PyContext_New();
    if (context == NULL || PyContext_Enter(context) < 0) {
        Py_XDECREF(context);
        return -1;
    }
    int found = 0, result = 0;
    for (int i = 0; i < TEST_VARIABLES && (result = finds_new_variable(context, i)) >= 0; i++)
        found += result;
    if (PyContext_Exit(context) < 0)
        result = -1;
    Py_DECREF(context);
    /* Two of them may have the same hash. */
    return result < 0 ? -1 : full_type != NULL && found >= TEST_VARIABLES - 2;
}
