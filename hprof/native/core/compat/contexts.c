#include "compat/contexts.h"

#include <internal/pycore_context.h>

/* The tree is a hash array mapped trie. Each level takes five more bits of the key's hash. */
#define LEVEL_BITS 5
#define BRANCHES (1 << LEVEL_BITS)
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

static void learn_type(PyObject *node)
{
    PyTypeObject *type = Py_TYPE(node);
    if (strcmp(type->tp_name, "hamt_bitmap_node") == 0 && type->tp_basicsize == offsetof(sparse_node, pairs))
        sparse_type = type;
    else if (strcmp(type->tp_name, "hamt_array_node") == 0 && type->tp_basicsize == sizeof(full_node))
        full_type = type;
}

static int finds_new_variable(PyObject *context)
{
    PyObject *variable = PyContextVar_New("hprof test", NULL);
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
    for (int i = 0; i < TEST_VARIABLES && (result = finds_new_variable(context)) >= 0; i++)
        found += result;
    if (PyContext_Exit(context) < 0)
        result = -1;
    Py_DECREF(context);
    /* Two of them may have the same hash. */
    return result < 0 ? -1 : full_type != NULL && found >= TEST_VARIABLES - 2;
}
