/* PyTorch's tensors. Its structs are no ABI, so each is checked: the C++ tensor must point back to its Python
 * object, its extents must multiply to its count of elements, and its storage must have room for them. */
#include "walk/details.h"

#define INLINE_DIMENSIONS 5
#define FIRST_BACK_POINTER 5 /* words into a c10::TensorImpl */
#define LAST_BACK_POINTER 8

enum { CPU = 0, CUDA = 1, META = 14 }; /* c10::DeviceType */

typedef struct {
    int8_t kind, index;
} device;

/* The part of a c10::TensorImpl that follows the pointer to its Python object. */
typedef struct {
    uint64_t dimensions;
    union {
        const int64_t *apart;
        int64_t within[2 * INLINE_DIMENSIONS];
    };
    int64_t offset, count;
    uint16_t dtype;
    device device;
    uint8_t has_device;
} geometry;

/* c10::StorageImpl */
typedef struct {
    const void *methods, *counts, *data, *deleter, *context;
    device device;
    uint64_t bytes;
} storage;

/* By c10::ScalarType, whose numbers are in saved models and so stay. */
static const struct {
    const char *name;
    uint8_t size;
} dtypes[] = {
    {"uint8", 1}, {"int8", 1}, {"int16", 2}, {"int32", 4}, {"int64", 8}, {"float16", 2}, {"float32", 4},
    {"float64", 8}, {"complex32", 4}, {"complex64", 8}, {"complex128", 16}, {"bool", 1}, {"qint8", 1},
    {"quint8", 1}, {"qint32", 4}, {"bfloat16", 2}, [23] = {"float8_e5m2", 1}, {"float8_e4m3fn", 1},
    [27] = {"uint16", 2}, {"uint32", 4}, {"uint64", 8},
};

typedef struct {
    const geometry *geometry;
    const int64_t *extents;
    const storage *storage; /* NULL if it is sparse, or on another device */
    const char *dtype;
    uint64_t bytes;
} tensor;

static const geometry *geometry_in(const uintptr_t *words, PyObject *object)
{
    hp_require(hp_is_address(words));
    for (int i = FIRST_BACK_POINTER; i <= LAST_BACK_POINTER; i++)
        if ((words[i] & ~(uintptr_t)1) == (uintptr_t)object) /* older releases keep a flag in the lowest bit */
            return (const geometry *)&words[i + 1];
    hp_give_up();
}

/* A tensor whose storage is too small for it, as after resize_(0) of that, is given no storage. */
static const storage *checked_storage(const storage *storage, const tensor *found, uint64_t item_size)
{
    const geometry *geometry = found->geometry;
    const int64_t *strides = found->extents + Py_MAX(geometry->dimensions, INLINE_DIMENSIONS);
    uint64_t items = (uint64_t)geometry->offset + 1;
    for (uint64_t i = 0; i < geometry->dimensions; i++)
        items += ((uint64_t)found->extents[i] - 1) * (uint64_t)strides[i];
    bool is_sound = storage != NULL && storage->data != NULL && storage->bytes >> 44 == 0 &&
                    storage->device.kind == geometry->device.kind && storage->device.index == geometry->device.index &&
                    (geometry->count == 0 || items <= storage->bytes / item_size);
    return is_sound ? storage : NULL;
}

static tensor read_tensor(PyObject *object)
{
    /* Older releases have a flag before the pointer. Newer ones have the dict of its hooks after it, or NULL. */
    const uintptr_t *const *payload = (const uintptr_t *const *)(object + 1);
    bool is_second = hp_is_address(payload[1]) && !hp_is_live_object(payload[1]);
    const uintptr_t *words = payload[is_second];
    const geometry *geometry = geometry_in(words, object);
    hp_require(geometry->dimensions <= HP_MAX_DIMENSIONS && geometry->offset >= 0 && geometry->has_device == 1 &&
               geometry->dtype < Py_ARRAY_LENGTH(dtypes) && dtypes[geometry->dtype].name != NULL);
    tensor found = {geometry, geometry->dimensions <= INLINE_DIMENSIONS ? geometry->within : geometry->apart,
                    .dtype = dtypes[geometry->dtype].name};
    uint64_t count = 1, item_size = dtypes[geometry->dtype].size;
    for (uint64_t i = 0; i < geometry->dimensions; i++)
        count *= (uint64_t)found.extents[i];
    hp_require(count == (uint64_t)geometry->count);
    found.bytes = count * item_size;
    if (geometry->device.kind == CPU)
        found.storage = checked_storage((const storage *)words[2], &found, item_size);
    return found;
}

const void *hp_tensor_storage(PyObject *object, uint64_t *bytes)
{
    const storage *storage = read_tensor(object).storage;
    *bytes = storage ? storage->bytes : 0;
    return storage;
}

void hp_detail_tensor(void *object)
{
    tensor found = read_tensor(object);
    hp_detail detail = {.dtype = hp_name_of(found.dtype), .bytes = found.bytes, .storage = found.storage};
    int8_t device = found.geometry->device.kind;
    hp_text_begin("");
    hp_text_add_shape(found.extents, found.geometry->dimensions);
    hp_text_add(device == CPU ? "" : device == CUDA ? " on cuda" : device == META ? " on meta" : " on a device");
    detail.shape = hp_text_end();
    if (found.storage != NULL && found.storage->bytes > found.bytes) {
        detail.base = found.storage;
        detail.base_bytes = found.storage->bytes;
    }
    hp_write_detail(detail);
}
