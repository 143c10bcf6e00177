/* The records go to our own pages under the lock, and become Python's bytes after it. */
#include "sampler/copy.h"

#include <errno.h>

#include "sampler/blocks.h"
#include "sampler/lock.h"
#include "sampler/sampler.h"
#include "sampler/settle.h"
#include "service/child.h"

/* The program waits for the copy. Sampling has so many blocks only for 50 GiB, but tracking has more. */
#define MOST_BLOCKS 100000

typedef HP_ARRAY(char) byte_array;

static int append(void *context, const void *bytes, size_t size)
{
    byte_array *copy = context;
    if (!hp_array_reserve(*copy, size))
        return ENOMEM;
    memcpy(copy->at + copy->count, bytes, size);
    copy->count += size;
    return 0;
}

/* The kernel's figure is up to a tick early, and samples from before this time are the parent's. */
static void write_birth(hp_writer *writer)
{
    hp_record_begin(writer, "process");
    hp_put_map(writer, 1);
    hp_put_uint_field(writer, "start_ns", hp_child_birth.unix_ns);
    hp_record_end(writer);
}

static PyObject *copy_samples(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    hp_settle(HP_FOR_READER);
    hp_lock_tables();
    bool are_too_many = hp_live_blocks.all > MOST_BLOCKS;
    hp_unlock_tables();
    if (are_too_many)
        Py_RETURN_NONE;
    byte_array copy = {0};
    hp_writer writer;
    hp_writer_open(&writer, append, &copy);
    if (hp_child_birth.pid == getpid())
        write_birth(&writer);
    hp_sampler_write(&writer);
    hp_writer_close(&writer);
    PyObject *bytes = writer.error ? Py_NewRef(Py_None) : PyBytes_FromStringAndSize(copy.at, (Py_ssize_t)copy.count);
    hp_array_clear(copy);
    return bytes;
}

PyMethodDef hp_copy_methods[] = {
    {"copy_samples", copy_samples, METH_NOARGS, "A dump's header and sampler's records; None if they are too large."},
    {0},
};
