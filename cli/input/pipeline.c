/* Workers take turns to read a chunk, and then parse theirs side by side. Chunk N goes to slot
 * N mod `slot_count`, and is not read until the consumer has emptied that slot. */
#include "input/pipeline.h"

#include <pthread.h>
#include <sched.h>

enum { MAX_WORKERS = 4 };

typedef struct slot {
    bool ready, ended;
    parsed rows;
    upw_status status;
    upw_error error;
    const parse_plan *plan;
    chunk chunk; /* A stream's, which is parsed again if the plan has changed meanwhile. */
} slot;

struct pipeline {
    pthread_t workers[MAX_WORKERS];
    size_t worker_count, slot_count, batch_rows;

    pthread_mutex_t read_lock; /* Guards these three. It is taken before `lock`. */
    record_reader *reader;
    uint64_t chunks_read;
    bool exhausted;

    pthread_mutex_t lock; /* Guards the rest, but a slot that is not ready is its worker's. */
    pthread_cond_t changed;
    const parse_plan *plan;
    uint64_t chunks_taken;
    bool stopping;
    slot slots[MAX_WORKERS + 1];
};

/* Gives the plan to parse by, or NULL if the pipeline is stopping. */
static const parse_plan *wait_for_slot(pipeline *p) {
    pthread_mutex_lock(&p->lock);
    while (!p->stopping && p->chunks_read - p->chunks_taken == p->slot_count)
        pthread_cond_wait(&p->changed, &p->lock);
    const parse_plan *plan = p->stopping ? NULL : p->plan;
    pthread_mutex_unlock(&p->lock);
    return plan;
}

/* NULL when there is no more to do. */
static slot *read_chunk(pipeline *p, chunk *c) {
    slot *s = NULL;
    pthread_mutex_lock(&p->read_lock);
    const parse_plan *plan = p->exhausted ? NULL : wait_for_slot(p);
    if (plan) {
        s = &p->slots[p->chunks_read++ % p->slot_count];
        s->plan = plan;
        s->status = records_next(p->reader, p->batch_rows, c, &s->error);
        p->exhausted = s->ended = s->status != UPW_OK || c->count == 0;
    }
    pthread_mutex_unlock(&p->read_lock);
    return s;
}

static void *work(void *context) {
    pipeline *p = context;
    chunk c = {0};
    for (slot *s; (s = read_chunk(p, &c));) {
        if (!s->ended) s->status = parse_chunk(s->plan, &c, &s->rows, &s->error);
        if (p->reader->streamed) {
            chunk spare = s->chunk;
            s->chunk = c;
            c = spare;
        }
        pthread_mutex_lock(&p->lock);
        s->ready = true;
        pthread_cond_broadcast(&p->changed);
        pthread_mutex_unlock(&p->lock);
    }
    chunk_free(&c);
    return NULL;
}

static size_t core_count(void) {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) : 2;
}

upw_status pipeline_start(record_reader *reader, const parse_plan *plan, pipeline **out,
                          upw_error *err) {
    pipeline *p = allocate(1, sizeof *p);
    size_t cores = core_count(), wanted = reader->ended ? 1 : MIN(cores, MAX_WORKERS);
    p->plan = plan;
    p->reader = reader;
    p->batch_rows = plan->options->batch_rows;
    p->slot_count = wanted + 1;
    pthread_mutex_init(&p->read_lock, NULL);
    pthread_mutex_init(&p->lock, NULL);
    pthread_cond_init(&p->changed, NULL);
    while (p->worker_count < wanted && !pthread_create(&p->workers[p->worker_count], NULL, work, p))
        p->worker_count++;
    if (p->worker_count == 0) {
        pipeline_stop(p);
        return FAIL(err, UPW_NO_MEMORY, "cannot start a thread");
    }
    *out = p;
    return UPW_OK;
}

/* The slot is the consumer's until it has been emptied. */
static slot *next_slot(pipeline *p) {
    pthread_mutex_lock(&p->lock);
    slot *s = &p->slots[p->chunks_taken % p->slot_count];
    while (!s->ready) pthread_cond_wait(&p->changed, &p->lock);
    pthread_mutex_unlock(&p->lock);
    return s;
}

uint64_t pipeline_wait(pipeline *p) {
    const slot *s = next_slot(p);
    return s->ended ? 0 : s->chunk.reads;
}

upw_status pipeline_next(pipeline *p, const parse_plan *plan, parsed *out, bool *ended,
                         upw_error *err) {
    slot *s = next_slot(p);
    if (!s->ended && s->plan != plan) {
        parsed_free(&s->rows);
        s->status = parse_chunk(plan, &s->chunk, &s->rows, &s->error);
    }
    if (s->status != UPW_OK) {
        *err = s->error;
        return s->status;
    }
    *out = s->rows;
    *ended = s->ended;
    pthread_mutex_lock(&p->lock);
    *s = (slot){.chunk = s->chunk};
    p->plan = plan;
    p->chunks_taken++;
    pthread_cond_broadcast(&p->changed);
    pthread_mutex_unlock(&p->lock);
    return UPW_OK;
}

void pipeline_stop(pipeline *p) {
    if (!p) return;
    pthread_mutex_lock(&p->lock);
    p->stopping = true;
    pthread_cond_broadcast(&p->changed);
    pthread_mutex_unlock(&p->lock);
    source_abandon(p->reader->source);
    for (size_t i = 0; i < p->worker_count; i++) pthread_join(p->workers[i], NULL);
    for (size_t i = 0; i < p->slot_count; i++) {
        parsed_free(&p->slots[i].rows);
        chunk_free(&p->slots[i].chunk);
    }
    pthread_cond_destroy(&p->changed);
    pthread_mutex_destroy(&p->lock);
    pthread_mutex_destroy(&p->read_lock);
    free(p);
}
