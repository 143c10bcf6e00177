/* NumPy's arrays and memoryviews: their shapes, and the buffers that they are views of. */
#include "walk/details.h"

#define OWNS_DATA 0x4
#define MOST_BASES 16
#define BUILT_IN_TYPES 24 /* higher numbers are those of StringDType and of other libraries' dtypes */
#define STRING_TYPE 2056

struct hp_dtype {
    PyObject_HEAD
    PyTypeObject *scalar;
    char kind, code, byte_order, unused;
    int number;
    union {
        struct {
            int item_size, alignment; /* never 0, where NumPy 2 has the unused half of its flags */
        } one;
        struct {
            uint64_t flags;
            int64_t item_size;
        } two;
    };
};

static uint64_t item_size_of(const struct hp_dtype *dtype)
{
    return (uint64_t)(dtype->one.alignment != 0 ? dtype->one.item_size : dtype->two.item_size);
}

const hp_ndarray *hp_as_ndarray(PyObject *object)
{
    if (!hp_derives_from(object, "numpy.ndarray"))
        return NULL;
    const hp_ndarray *array = (void *)object;
    hp_require((size_t)Py_TYPE(object)->tp_basicsize >= sizeof *array &&
               (unsigned)array->dimensions <= HP_MAX_DIMENSIONS &&
               hp_derives_from((PyObject *)array->dtype, "numpy.dtype"));
    return array;
}

const hp_ndarray *hp_as_vector(PyObject *object, char kind)
{
    const hp_ndarray *array = hp_as_ndarray(object);
    return array && array->dimensions == 1 && array->dtype->kind == kind && item_size_of(array->dtype) == 8 ? array
                                                                                                            : NULL;
}

bool hp_holds_objects(const hp_ndarray *array)
{
    return array->dtype->kind == 'O' && item_size_of(array->dtype) == sizeof(PyObject *);
}

/* As NumPy prints it, but without a time's unit or a record's fields. */
static hp_name dtype_name(const struct hp_dtype *dtype)
{
    static const struct {
        char kind;
        const char *name;
        unsigned bits_per_unit; /* 0 if the name has no number */
    } kinds[] = {
        {'f', "float", 1},   {'i', "int", 1},        {'u', "uint", 1},        {'b', "bool", 0},
        {'O', "object", 0},  {'c', "complex", 1},    {'M', "datetime64", 0},  {'m', "timedelta64", 0},
        {'U', "U", 32},      {'S', "S", 8},          {'V', "V", 8},
    };
    if (dtype->number == STRING_TYPE)
        return hp_name_of("StringDType");
    if (dtype->number >= BUILT_IN_TYPES) {
        hp_require(hp_is_type(dtype->scalar));
        const char *dot = strrchr(dtype->scalar->tp_name, '.');
        return hp_name_of(dot ? dot + 1 : dtype->scalar->tp_name);
    }
    for (size_t i = 0; i < Py_ARRAY_LENGTH(kinds); i++)
        if (kinds[i].kind == dtype->kind) {
            hp_text_begin(kinds[i].name);
            if (kinds[i].bits_per_unit != 0)
                hp_text_add_number(item_size_of(dtype) * 8 / kinds[i].bits_per_unit);
            return hp_text_end();
        }
    hp_give_up();
}

static uint64_t bytes_of(const hp_ndarray *array)
{
    uint64_t bytes = item_size_of(array->dtype);
    for (int i = 0; i < array->dimensions; i++)
        hp_require(!__builtin_mul_overflow(bytes, (uint64_t)array->shape[i], &bytes));
    return bytes;
}

static bool is_released(const PyMemoryViewObject *view)
{
    return view->flags & _Py_MEMORYVIEW_RELEASED || view->mbuf == NULL ||
           view->mbuf->flags & _Py_MANAGED_BUFFER_RELEASED;
}

/* Follows views of views to the object that has the buffer. A mapped file is not the process's memory. */
static void find_base(PyObject *base, hp_detail *detail)
{
    for (int i = 0; i < MOST_BASES && base != NULL && !hp_derives_from(base, "mmap.mmap"); i++) {
        const hp_ndarray *array = hp_as_ndarray(base);
        if (array != NULL && !(array->flags & OWNS_DATA)) {
            base = array->base;
        } else if (PyMemoryView_Check(base)) {
            const PyMemoryViewObject *view = (void *)base;
            hp_require(!is_released(view));
            base = view->mbuf->master.obj;
            if (hp_derives_from(base, "array.array")) {
                *detail = (hp_detail){.base = base, .base_bytes = (uint64_t)view->mbuf->master.len};
                return;
            }
        } else {
            if (array != NULL)
                *detail = (hp_detail){.base = base, .base_bytes = bytes_of(array)};
            else if (PyBytes_Check(base) || PyByteArray_Check(base))
                *detail = (hp_detail){.base = base, .base_bytes = (uint64_t)Py_SIZE(base)};
            else if (hp_type_of(base) != NULL && hp_type_of(base)->describe_details == hp_detail_tensor)
                detail->base = hp_tensor_storage(base, &detail->base_bytes);
            return;
        }
    }
}

void hp_detail_ndarray(void *object)
{
    const hp_ndarray *array = hp_as_ndarray(object);
    hp_detail detail = {0};
    if (!(array->flags & OWNS_DATA))
        find_base(array->base, &detail);
    detail.bytes = bytes_of(array);
    detail.dtype = dtype_name(array->dtype);
    hp_text_begin("");
    hp_text_add_shape(array->shape, (size_t)array->dimensions);
    detail.shape = hp_text_end();
    hp_write_detail(detail);
}

void hp_detail_memoryview(void *object)
{
    const Py_buffer *view = &((PyMemoryViewObject *)object)->view;
    hp_detail detail = {0};
    find_base(object, &detail);
    detail.bytes = (uint64_t)view->len;
    hp_text_begin("");
    hp_text_add_shape((const int64_t *)view->shape, (size_t)view->ndim);
    detail.shape = hp_text_end();
    hp_write_detail(detail);
}
