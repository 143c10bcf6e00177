/* Lists the mappings, and writes the `spaces` record. */
#include "spaces/spaces.h"

#include "base/pages.h"
#include "os/loader.h"
#include "os/mappings.h"
#include "spaces/measurement.h"
#include "walk/recover.h"

#define MAX_FILE_SPACES (HP_MAX_SPACES - 128) /* leaves room for every other kind */
#define MAX_PROVIDED (HP_RECORD_CAPACITY / 2)

/* Both are changed under the GIL, which a snapshot holds. */
static bool is_wanted = true;
static PyObject *provided; /* owned: msgpack from the providers, as bytes; or NULL */

static struct {
    bool is_ready, is_left_to_child;
    char parents_mappings[HP_SMAPS_PATH_BYTES];
    uint64_t resident, swapped;
    hp_space *spaces; /* owned: HP_MAX_SPACES, and a spare */
    size_t space_count;
    hp_region *regions; /* owned */
    size_t region_count, region_bytes;
    hp_space *data_owner; /* the library whose writable data was listed last, and where that ends */
    uintptr_t data_end;
    uintptr_t file_start; /* of the last mapping that began at the start of its file */
    uintptr_t last_start; /* of the last mapping of a file */
    hp_library_data arrow; /* all zero if it is not loaded */
} measurement;

hp_space *hp_space_named(const char *parent, const char *name)
{
    const size_t longest = sizeof measurement.spaces->name - 1;
    for (size_t i = measurement.space_count; i-- > 0;)
        if (strncmp(measurement.spaces[i].name, name, longest) == 0 &&
            strcmp(measurement.spaces[i].parent, parent) == 0)
            return &measurement.spaces[i];
    hp_space *space = &measurement.spaces[measurement.space_count];
    measurement.space_count += measurement.space_count < HP_MAX_SPACES;
    *space = (hp_space){.parent = parent};
    memcpy(space->name, name, strnlen(name, longest));
    return space;
}

hp_space *hp_interpreter_space(int64_t interpreter_id, const char *name)
{
    char path[sizeof measurement.spaces->name], digits[24] = {0}, *first = digits + sizeof digits - 1;
    uint64_t left = (uint64_t)interpreter_id;
    do
        *--first = (char)('0' + left % 10);
    while (left /= 10);
    strcpy(stpcpy(stpcpy(stpcpy(path, "interpreter "), first), "/"), name);
    return hp_space_named("python", path);
}

static void add_region(const hp_mapping *mapping)
{
    if (measurement.region_count == measurement.region_bytes / sizeof(hp_region)) {
        size_t bytes = measurement.region_bytes * 2 + 16384;
        hp_region *larger = hp_pages_resize(measurement.regions, measurement.region_bytes, bytes);
        if (larger == NULL)
            return;
        measurement.regions = larger;
        measurement.region_bytes = bytes;
    }
    measurement.regions[measurement.region_count++] = (hp_region){
        mapping->start, mapping->end, mapping->resident_bytes, strcmp(mapping->name, "[heap]") == 0,
        mapping->start == measurement.data_end ? measurement.data_owner : NULL, measurement.file_start,
    };
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_library(const char *file)
{
    const char *suffix = strstr(file, ".so");
    return suffix && (suffix[3] == '\0' || suffix[3] == '.' || suffix[3] == ' ');
}

/* A wheel's copy of a library may have a hash in its name. */
static bool is_arrow(const char *file)
{
    return starts_with(file, "libarrow.so") || starts_with(file, "libarrow-");
}

/* Only code is listed by name: the names of other files are the program's data. */
static hp_space *space_of_file(const hp_mapping *mapping, bool *is_code)
{
    const char *path = mapping->name, *slash = strrchr(path, '/'), *file = slash ? slash + 1 : path;
    if (strcmp(path, "[stack]") == 0)
        return hp_space_named("thread_stacks", "main thread");
    if (hp_mapping_is_shared_anonymous(mapping))
        return hp_space_named("mmap", "shared");
    if (strstr(file, ".hprec"))
        return hp_space_named("hprof", "flight recorder");
    if (starts_with(path, "/dev/shm/") || starts_with(path, "/memfd:") || starts_with(path, "/SYSV"))
        return hp_space_named("", "shared_memory");
    *is_code = !mapping->is_shared && (is_library(file) || strcmp(path, hp_program_path()) == 0);
    if (!*is_code)
        return *path == '[' ? NULL : hp_space_named("files", "data");
    if (strstr(path, "/hprof/native/"))
        return hp_space_named("hprof", "code");
    return hp_space_named("files/code", measurement.space_count < MAX_FILE_SPACES ? file : "other libraries");
}

static bool add_if_anonymous(const hp_mapping *mapping, void *Py_UNUSED(context))
{
    hp_heartbeat++;
    if (hp_mapping_is_anonymous(mapping)) {
        measurement.resident += mapping->resident_bytes;
        measurement.swapped += mapping->swapped_bytes;
        if (mapping->is_writable)
            add_region(mapping);
        return true;
    }
    bool is_code = false;
    hp_space *space = space_of_file(mapping, &is_code);
    measurement.data_owner = is_code && mapping->is_writable ? space : NULL;
    if (measurement.data_owner && is_arrow(space->name) && !measurement.arrow.start &&
        mapping->start == measurement.data_end)
        measurement.arrow =
            (hp_library_data){measurement.file_start, measurement.last_start, mapping->start, mapping->end};
    measurement.last_start = mapping->start;
    measurement.data_end = mapping->end;
    measurement.file_start = mapping->offset == 0 ? mapping->start : measurement.file_start;
    return true;
}

static bool add_unless_anonymous(const hp_mapping *mapping, void *Py_UNUSED(context))
{
    hp_heartbeat++;
    if (hp_mapping_is_anonymous(mapping))
        return true;
    measurement.resident += mapping->resident_bytes;
    measurement.swapped += mapping->swapped_bytes;
    hp_space *space = space_of_file(mapping, &(bool){false});
    if (space != NULL) {
        space->size += mapping->end - mapping->start;
        space->resident += mapping->resident_bytes;
    }
    return true;
}

static bool add_mapping(const hp_mapping *mapping, void *context)
{
    return add_if_anonymous(mapping, context) && add_unless_anonymous(mapping, context);
}

void hp_spaces_prepare(bool program_waits)
{
    if (is_wanted && measurement.spaces == NULL)
        measurement.spaces = hp_pages_map((HP_MAX_SPACES + 1) * sizeof(hp_space));
    measurement.resident = measurement.swapped = 0;
    measurement.space_count = measurement.region_count = measurement.data_end = 0;
    measurement.arrow = (hp_library_data){0};
    measurement.is_ready = is_wanted && measurement.spaces != NULL;
    measurement.is_left_to_child =
        measurement.is_ready && !program_waits && hp_smaps_path_for_child(measurement.parents_mappings);
    if (measurement.is_ready && !measurement.is_left_to_child)
        measurement.is_ready = hp_each_mapping(true, add_mapping, NULL);
}

bool hp_spaces_found_swap(void)
{
    return measurement.swapped > 0;
}

/* The child has the anonymous pages as they were at the fork, but only the parent has those of files. */
void hp_spaces_list(void)
{
    if (!measurement.is_left_to_child)
        return;
    measurement.is_ready = false;
    hp_each_mapping_in(measurement.parents_mappings, add_unless_anonymous, NULL);
    bool parent_is_gone = measurement.resident == 0;
    measurement.is_ready = hp_each_mapping(true, parent_is_gone ? add_mapping : add_if_anonymous, NULL);
}

static void put_space(hp_writer *writer, const hp_space *space)
{
    char path[sizeof space->name + 32];
    strcpy(stpcpy(stpcpy(path, space->parent), *space->parent ? "/" : ""), space->name);
    hp_put_map(writer, 1u + 2u * (space->size > 0) + 3u * space->knows_use + space->knows_blocks);
    hp_put_text(writer, "path");
    hp_put_text(writer, path);
    if (space->size > 0) {
        hp_put_uint_field(writer, "size_bytes", space->size);
        hp_put_uint_field(writer, "resident_bytes", space->resident);
    }
    if (space->knows_use) {
        hp_put_uint_field(writer, "used_bytes", space->used);
        hp_put_uint_field(writer, "available_bytes", space->available);
        hp_put_uint_field(writer, "fragmentation_bytes", space->resident_free);
    }
    if (space->knows_blocks)
        hp_put_uint_field(writer, "objects", space->blocks);
}

static void flush_spaces(hp_writer *writer, const char *key)
{
    hp_put_text(writer, key);
    hp_put_array(writer, (uint32_t)measurement.space_count);
    for (size_t i = 0; i < measurement.space_count; i++)
        put_space(writer, &measurement.spaces[i]);
    measurement.space_count = 0;
}

void hp_spaces_write(hp_writer *writer)
{
    hp_residency residency;
    hp_residency_open(&residency);
    hp_write_untouched(writer, &residency); /* the suspects need this, so it does not depend on the plugin */
    if (measurement.is_ready) {
        hp_holes_begin();
        hp_attribute_regions(measurement.regions, measurement.region_count, &residency);
        hp_holes_end(writer);
    }
    hp_residency_close(&residency);
    if (!measurement.is_ready)
        return;
    if (measurement.arrow.start != 0)
        hp_write_arrow_pools(writer, &measurement.arrow);
    hp_record_begin(writer, "spaces");
    hp_put_map(writer, 3u + (provided != NULL));
    hp_put_uint_field(writer, "rss_bytes", measurement.resident);
    hp_put_uint_field(writer, "swapped_bytes", measurement.swapped);
    flush_spaces(writer, "measured");
    if (provided != NULL) {
        hp_put_text(writer, "provided");
        hp_put_encoded(writer, PyBytes_AS_STRING(provided), (size_t)PyBytes_GET_SIZE(provided));
    }
    hp_record_end(writer);
}

void hp_spaces_write_generations(hp_writer *writer, uint64_t tracked)
{
    if (!measurement.is_ready || !hp_count_generations(tracked))
        return;
    hp_record_begin(writer, "spaces");
    hp_put_map(writer, 1);
    flush_spaces(writer, "generations");
    hp_record_end(writer);
}

static PyObject *want_spaces(PyObject *Py_UNUSED(module), PyObject *wanted)
{
    is_wanted = wanted == Py_True;
    Py_RETURN_NONE;
}

static PyObject *provide_spaces(PyObject *Py_UNUSED(module), PyObject *encoded)
{
    if (encoded != Py_None && (!PyBytes_CheckExact(encoded) || PyBytes_GET_SIZE(encoded) > MAX_PROVIDED))
        return PyErr_Format(PyExc_ValueError, "expected None or at most %d bytes", MAX_PROVIDED);
    Py_XSETREF(provided, encoded == Py_None ? NULL : Py_NewRef(encoded));
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"want_spaces", want_spaces, METH_O, "Whether snapshots measure where the resident memory is."},
    {"provide_spaces", provide_spaces, METH_O, "Keep the providers' spaces, as msgpack, for later snapshots."},
    {0},
};

int hp_spaces_add_to(PyObject *module)
{
    return PyModule_AddFunctions(module, methods);
}
