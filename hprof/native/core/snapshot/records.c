/* Writes a dump's records in order: what tells most comes first, and what is optional last. */
#include "snapshot/job.h"

#include <errno.h>

#include "base/counters.h"
#include "format/table.h"
#include "recorder/sharing.h"
#include "service/child.h"
#include "service/service.h"
#include "snapshot/output.h"
#include "snapshot/pause.h"
#include "spaces/spaces.h"
#include "walk/recover.h"

#define MOST_HELD_BACK (64 * 1024)
#define END_BYTES 1024 /* more than the last two records take */

typedef struct {
    const hp_job *job;
    hp_writer writer;
    uint64_t written;
    uint64_t held_back; /* of the room, for the records after the graph */
    bool is_torn;       /* the file may end in the middle of a record */
} dump;

static hp_allotment allotment; /* like the table below, the snapshot's lock guards it */

static int write_all(void *context, const void *bytes, size_t size)
{
    dump *self = context;
    const hp_snapshot_request *request = &self->job->request;
    if (request->max_bytes != 0 && self->written + size + self->held_back > request->max_bytes)
        return EFBIG;
    hp_awaiting_output = true;
    hp_allotted allotted = hp_allot(&allotment, size, self->held_back);
    self->written += allotted == HP_STOP ? 0 : size;
    int error = allotted == HP_STOP ? EFBIG : 0;
    if (allotted == HP_WRITE_IT)
        error = hp_output_write(request->fd, bytes, size);
    hp_awaiting_output = false;
    self->is_torn |= error != 0 && allotted != HP_STOP;
    hp_heartbeat++;
    return error;
}

static void write_process(dump *self)
{
    const hp_job *job = self->job;
    const hp_usage *usage = &job->request.usage;
    hp_writer *writer = &self->writer;
    hp_record_begin(writer, "process");
    bool is_forked = hp_child_birth.pid == job->process; /* then the settings may still be its parent's */
    hp_put_map(writer, is_forked ? 10 : 8);
    if (is_forked) {
        hp_put_uint_field(writer, "parent_pid", (uint64_t)hp_child_birth.parent);
        hp_put_uint_field(writer, "start_ns", hp_child_birth.unix_ns);
    }
    hp_put_uint_field(writer, "pid", (uint64_t)job->process);
    hp_put_uint_field(writer, "time_ns", job->time_ns);
    hp_put_text(writer, "reason");
    hp_put_text(writer, job->request.reason);
    hp_put_uint_field(writer, "rss_bytes", usage->rss_bytes);
    hp_put_uint_field(writer, "used_bytes", usage->used_bytes);
    hp_put_text(writer, "limit_bytes");
    usage->limit_bytes ? hp_put_uint(writer, usage->limit_bytes) : hp_put_nil(writer);
    hp_put_text(writer, "limit_kind");
    usage->limit_bytes && usage->limit_kind ? hp_put_text(writer, usage->limit_kind) : hp_put_nil(writer);
    hp_put_text(writer, "consistent");
    hp_put_bool(writer, job->is_consistent);
    hp_record_end(writer);

    if (job->request.failed_bytes != 0) {
        hp_record_begin(writer, "failed_request");
        hp_put_map(writer, 2);
        hp_put_uint_field(writer, "bytes", job->request.failed_bytes);
        hp_put_uint_field(writer, "stack", job->request.failed_stack);
        hp_record_end(writer);
    }
}

static void write_neighbours(hp_writer *writer, const hp_neighbours *neighbours)
{
    hp_record_begin(writer, "neighbours");
    hp_put_map(writer, 5);
    hp_put_uint_field(writer, "time_ns", neighbours->time_ns);
    hp_put_uint_field(writer, "used_bytes", neighbours->usage.used_bytes);
    hp_put_uint_field(writer, "own_bytes", neighbours->usage.rss_bytes);
    hp_put_uint_field(writer, "others_bytes", neighbours->rss_bytes);
    hp_put_text(writer, "largest");
    hp_put_array(writer, neighbours->count);
    for (uint32_t i = 0; i < neighbours->count; i++) {
        hp_put_array(writer, 3);
        hp_put_uint(writer, neighbours->largest[i].pid);
        hp_put_text(writer, neighbours->largest[i].name);
        hp_put_uint(writer, neighbours->largest[i].rss_bytes);
    }
    hp_record_end(writer);
}

static void write_counters(hp_writer *writer)
{
    hp_counter *first = hp_first_counter();
    uint32_t count = 0;
    for (hp_counter *counter = first; counter != NULL; counter = counter->next)
        count++;
    hp_record_begin(writer, "counters");
    hp_put_map(writer, count);
    for (hp_counter *counter = first; counter != NULL; counter = counter->next)
        hp_put_uint_field(writer, counter->name, counter->value);
    hp_record_end(writer);
}

static hp_thread_state state_of(PyThreadState *thread, pid_t caller)
{
    if (hp_held_a_gil(thread->native_thread_id))
        return thread->interp->gc.collecting ? HP_STATE_GC : HP_STATE_PYTHON;
    return (pid_t)thread->native_thread_id == caller ? HP_STATE_NATIVE : HP_STATE_WAITING;
}

static hp_table threads;

static void write_thread(dump *self, PyThreadState *thread)
{
    static char name[HP_MAX_TEXT];
    size_t name_size = hp_thread_name(thread, name);
    uint64_t thread_id = thread->native_thread_id, interpreter_id = (uint64_t)thread->interp->id;
    hp_thread_state state = state_of(thread, self->job->caller);
    hp_stack_id stack = hp_stack_of_thread(thread);
    hp_table_put(&threads, 0, thread_id);
    hp_table_put(&threads, 1, interpreter_id);
    hp_table_put_text(&threads, 2, name, name_size);
    hp_table_put(&threads, 3, state);
    hp_table_put(&threads, 4, stack);
    hp_table_end_row(&threads);
    hp_heartbeat++;
}

static void write_each_thread(void *self)
{
    HP_EACH_INTERPRETER_NOW(interpreter)
        for (PyThreadState *thread = PyInterpreterState_ThreadHead(interpreter); thread != NULL; thread = thread->next)
            if (!hp_is_own_thread((pid_t)thread->native_thread_id))
                write_thread(self, thread);
}

static void write_threads(dump *self)
{
    static const hp_column columns[] = {
        {"thread_id", HP_VARINT}, {"interpreter_id", HP_VARINT}, {"name", HP_TEXT}, {"state", HP_VARINT},
        {"stack", HP_VARINT}};
    if (hp_table_open(&threads, &self->writer, "threads", columns, Py_ARRAY_LENGTH(columns)))
        hp_attempt(write_each_thread, self);
    hp_table_close(&threads);
}

static void write_samples(void *writer)
{
    hp_sampler_write(writer);
}

static void write_spaces(void *writer)
{
    hp_spaces_write(writer);
}

static void list_spaces(void *Py_UNUSED(context))
{
    hp_spaces_list();
}

static void write_end(hp_writer *writer, const hp_walk_totals *totals)
{
    hp_record_begin(writer, "counters");
    hp_put_map(writer, 2);
    hp_put_uint_field(writer, "walk.crashed_objects", totals->crashed);
    hp_put_uint_field(writer, "walk.unreadable_objects", totals->unreadable);
    hp_record_end(writer);
    hp_record_begin(writer, "end");
    hp_put_map(writer, 2);
    hp_put_uint_field(writer, "objects", totals->objects);
    hp_put_uint_field(writer, "edges", totals->edges);
    hp_record_end(writer);
}

/* They come last, and only if they leave room for the end, so that they cost a dump nothing else. */
static void write_counts(dump *self)
{
    uint64_t most = self->job->request.max_bytes, size = hp_most_bytes_of_counts() + END_BYTES;
    if (self->writer.error == 0 && (most == 0 || self->written + size <= most) && hp_has_room_for(&allotment, size))
        hp_write_counts();
}

static void end_buffering(dump *self)
{
    hp_awaiting_output = true;
    int error = hp_output_end_buffering(self->job->request.fd);
    hp_awaiting_output = false;
    hp_heartbeat++;
    if (error != 0)
        self->writer.error = error, self->is_torn = true;
}

static void write_graph_and_rest(dump *self)
{
    const hp_job *job = self->job;
    hp_writer *writer = &self->writer;
    uint64_t budget = job->request.budget.bytes ? job->request.budget.bytes : UINT64_MAX;
    self->held_back = Py_MIN(Py_MIN(job->request.max_bytes, budget) / 16, MOST_HELD_BACK);
    hp_output_begin_buffering();
    hp_walk_totals totals = hp_walk_heap(writer, &(hp_walk_request){
        .options = job->settings.options,
        .layouts = job->settings.layouts,
        .embedder_graph = job->embedder_graph,
        .caller_stack = job->caller_stack,
        .is_partly_in_swap = hp_spaces_found_swap(),
        .progress = &job->status->objects,
    });
    job->status->objects = totals.objects;
    end_buffering(self);
    if (self->is_torn)
        return;
    /* A dump whose graph was cut short still tells where the memory is. */
    int graph_error = writer->error;
    writer->error = 0;
    self->held_back = 0;
    hp_attempt(write_spaces, writer);
    if (graph_error != 0) {
        writer->error = graph_error;
        return;
    }
    hp_spaces_write_generations(writer, totals.tracked);
    write_counts(self);
    write_end(writer, &totals);
}

static int write_records(const hp_job *job)
{
    dump self = {.job = job};
    hp_writer_open(&self.writer, write_all, &self);
    hp_writer_copy(&self.writer, job->settings.records, job->settings.records_size);
    write_process(&self);
    if (job->request.neighbours != NULL)
        write_neighbours(&self.writer, job->request.neighbours);
    write_counters(&self.writer);
    hp_sharing_write(&self.writer, job->process);
    write_threads(&self);
    hp_attempt(write_samples, &self.writer);
    hp_attempt(list_spaces, NULL);
    if (self.writer.error == 0)
        write_graph_and_rest(&self);
    hp_writer_close(&self.writer);
    return self.writer.error;
}

int hp_write_dump(const hp_job *job)
{
    hp_allotment_begin(&allotment, job->request.fd, job->request.budget);
    int error = write_records(job);
    if (error == 0 && hp_allotment_retry(&allotment))
        error = write_records(job);
    return hp_allotment_end(&allotment) && error == 0 ? EFBIG : error;
}
