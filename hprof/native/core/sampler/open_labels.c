/* `with label:`. It is C because a request may pay two microseconds for all of its labelling.
 *
 * A context's open labels are a chain of links, innermost first. A copy of the context shares the chain. Setting a
 * context variable is most of the cost, so a link that nothing else can reach is changed in place, and no other is.
 * A label has no state, and needs no token: so many threads and tasks may be inside one at once, and leaving it in
 * a context that never entered it does nothing. */
#include "sampler/labels.h"

#include "compat/contexts.h"
#include "compat/control_lock.h"
#include "sampler/array.h"

/* Tasks that each start the next one inside a label would make a chain without end. */
#define MOST_LINKS 64

typedef struct {
    struct open_label *outer;
    size_t repeats;    /* how often it was entered again, with no other label between */
    uint16_t own, all; /* the label's set, and that merged into the outer ones */
    uint16_t depth;    /* 0 if no label is open */
} link_fields;

typedef struct open_label {
    PyObject_HEAD
    link_fields is;
} open_label;

typedef struct {
    PyObject_HEAD
    uint16_t set;
} label;

PyObject *_Atomic hp_label_variable;
static PyObject *merge_sets; /* Python's function from an outer and an inner set to the merged one */
static bool can_read_contexts;

static void free_link(PyObject *link)
{
    Py_XDECREF(((open_label *)link)->is.outer);
    PyObject_Free(link);
}

static PyTypeObject link_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "hprof.OpenLabel",
    .tp_basicsize = sizeof(open_label),
    .tp_dealloc = free_link,
};

/* The program can get at the variable, and set it to anything. */
static open_label *as_link(PyObject *value)
{
    return value && Py_IS_TYPE(value, &link_type) ? (open_label *)value : NULL;
}

static open_label *innermost(const PyThreadState *thread)
{
    open_label *link = can_read_contexts ? as_link(hp_context_value(thread, hp_label_variable)) : NULL;
    return link && link->is.depth ? link : NULL;
}

uint32_t hp_labels_in_context(const PyThreadState *thread)
{
    const open_label *link = innermost(thread);
    return link ? link->is.all : 0;
}

/* A link is no container to the collector, so making or freeing one runs no Python. */
static open_label *new_link(link_fields fields)
{
    open_label *link = PyObject_New(open_label, &link_type);
    if (link != NULL) {
        link->is = fields;
        Py_XINCREF(fields.outer);
    }
    return link;
}

/* Of the `count` innermost links. */
static open_label *copy_of(const open_label *link, uint16_t count)
{
    link_fields fields = link->is;
    fields.depth = count;
    fields.outer = count > 1 ? copy_of(fields.outer, count - 1) : NULL;
    open_label *copy = fields.outer || count == 1 ? new_link(fields) : NULL;
    Py_XDECREF(fields.outer);
    return copy;
}

/* If memory has run out, the program's own next request can tell it so. */
static void make_innermost(const PyThreadState *thread, link_fields fields)
{
    open_label *link = as_link(hp_unshared_context_value(thread, hp_label_variable));
    if (link != NULL) {
        open_label *old_outer = link->is.outer;
        Py_XINCREF(fields.outer);
        link->is = fields;
        Py_XDECREF(old_outer);
        return;
    }
    link = new_link(fields);
    if (link != NULL)
        hp_set_context_value(thread, hp_label_variable, (PyObject *)link);
    PyErr_Clear();
    Py_XDECREF(link);
}

/* -1 with an exception. */
static long merged(uint16_t outer, uint16_t inner)
{
    static _Atomic uint64_t known[1024]; /* the two sets, and below them the merged one */
    if (outer == 0 || inner == 0)
        return outer | inner;
    uint64_t both = (uint64_t)outer << 16 | inner;
    _Atomic uint64_t *slot = &known[hp_hash(both) % Py_ARRAY_LENGTH(known)];
    uint64_t entry = *slot;
    if (entry >> 16 == both)
        return (uint16_t)entry;
    PyObject *merge = hp_new_reference_to(&merge_sets), *result = PyObject_CallFunction(merge, "ii", outer, inner);
    Py_DECREF(merge);
    long all = result ? PyLong_AsLong(result) : -1;
    Py_XDECREF(result);
    if (all >= 0)
        *slot = both << 16 | (uint16_t)all;
    return all;
}

/* False with an exception. The outer link is a copy, so that the context's own stays unshared. */
static bool enter_inside(const PyThreadState *thread, const open_label *top, uint16_t own)
{
    open_label *outer = top->is.depth < MOST_LINKS ? new_link(top->is) : copy_of(top, MOST_LINKS / 2);
    if (outer == NULL) {
        PyErr_Clear();
        return true;
    }
    long all = merged(outer->is.all, own);
    if (all >= 0)
        make_innermost(thread, (link_fields){outer, 0, own, (uint16_t)all, outer->is.depth + 1});
    Py_DECREF(outer);
    return all >= 0;
}

static PyObject *enter(PyObject *self, PyObject *Py_UNUSED(unused))
{
    uint16_t own = ((label *)self)->set;
    const PyThreadState *thread = PyThreadState_Get();
    hp_release_replaced_contexts(thread);
    const open_label *top = innermost(thread);
    if (top == NULL) {
        if (can_read_contexts)
            make_innermost(thread, (link_fields){.own = own, .all = own, .depth = 1});
    } else if (top->is.own == own) {
        link_fields again = top->is;
        again.repeats++;
        make_innermost(thread, again);
    } else if (!enter_inside(thread, top, own)) {
        return NULL;
    }
    Py_RETURN_NONE;
}

/* It also ends the labels that were entered inside this one and are still open. */
static PyObject *leave(PyObject *self, PyObject *const *Py_UNUSED(exception), Py_ssize_t Py_UNUSED(count))
{
    const PyThreadState *thread = PyThreadState_Get();
    const open_label *link = innermost(thread);
    while (link && link->is.own != ((label *)self)->set)
        link = link->is.outer;
    if (link && link->is.repeats) {
        link_fields fewer = link->is;
        fewer.repeats--;
        make_innermost(thread, fewer);
    } else if (link) {
        make_innermost(thread, link->is.outer ? link->is.outer->is : (link_fields){0});
    }
    Py_RETURN_NONE;
}

/* The sets of the labels that leaving this one would end too, outermost first. */
static PyObject *list_inner(PyObject *self, PyObject *Py_UNUSED(unused))
{
    PyObject *sets = PyList_New(0);
    open_label *top = (open_label *)Py_XNewRef(innermost(PyThreadState_Get())), *link = top;
    for (; sets && link && link->is.own != ((label *)self)->set; link = link->is.outer)
        for (size_t i = 0; sets && i <= link->is.repeats; i++) {
            PyObject *set = PyLong_FromLong(link->is.own);
            if (set == NULL || PyList_Insert(sets, 0, set) < 0)
                Py_CLEAR(sets);
            Py_XDECREF(set);
        }
    if (sets && link == NULL)
        Py_SETREF(sets, PyList_New(0));
    Py_XDECREF(top);
    return sets;
}

static PyObject *new_label(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords))
{
    unsigned short set;
    if (!PyArg_ParseTuple(arguments, "H", &set))
        return NULL;
    if (set >= hp_label_set_count)
        return PyErr_Format(PyExc_ValueError, "there is no set of labels %d", set);
    label *made = (label *)type->tp_alloc(type, 0);
    if (made != NULL)
        made->set = set;
    return (PyObject *)made;
}

static PyTypeObject label_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "hprof.LabelBlock",
    .tp_basicsize = sizeof(label),
    .tp_flags = Py_TPFLAGS_BASETYPE,
    .tp_new = new_label,
    .tp_methods =
        (PyMethodDef[]){
            {"__enter__", enter, METH_NOARGS, NULL},
            {"__exit__", (PyCFunction)(void (*)(void))leave, METH_FASTCALL, NULL},
            {"_inner", list_inner, METH_NOARGS, NULL},
            {0},
        },
};

/* The variable and the types are kept for good. */
static PyObject *begin_labels(PyObject *Py_UNUSED(module), PyObject *merge)
{
    Py_XSETREF(merge_sets, Py_NewRef(merge));
    if (hp_label_variable == NULL) {
        int is_known = hp_contexts_prepare();
        if (is_known < 0 || PyType_Ready(&link_type) < 0 || PyType_Ready(&label_type) < 0)
            return NULL;
        can_read_contexts = is_known;
        if (!(hp_label_variable = PyContextVar_New("hprof.label", NULL)))
            return NULL;
    }
    return Py_NewRef(&label_type);
}

static PyObject *add_labels(PyObject *Py_UNUSED(module), PyObject *text)
{
    char *start;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(text, &start, &size) < 0)
        return NULL;
    return PyLong_FromUnsignedLong(hp_label_set_add(start, (size_t)size));
}

static PyObject *read_labels(PyObject *Py_UNUSED(module), PyObject *number)
{
    size_t set = PyLong_AsSize_t(number), size = 0;
    if (PyErr_Occurred())
        return NULL;
    const char *text = set != 0 && set < hp_label_set_count ? hp_label_set_text((uint32_t)set, &size) : "";
    return PyBytes_FromStringAndSize(text, (Py_ssize_t)size);
}

PyMethodDef hp_label_methods[] = {
    {"begin_labels", begin_labels, METH_O, "Take the function that merges two sets, and give the base of labels."},
    {"add_labels", add_labels, METH_O, "Keep the text of a set of labels, and give its number, or 0."},
    {"read_labels", read_labels, METH_O, "The text of a set of labels."},
    {0},
};
