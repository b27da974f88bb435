/* The only file that speaks Node-API: it queues jobs, settles their promises and owns handles.
 *
 * A handle's fields belong to the JavaScript thread. Its wrapper and each running job hold a
 * reference, so neither garbage collection nor the end of the thread frees what a job is using.
 * src/native.ts waits for a handle's jobs before it closes the handle. */
#include <node_api.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "addon.h"

/* Node may destroy the function before the table closes, so each holds a reference. */
struct log_sink {
    pthread_mutex_t lock; /* Guards `function`. */
    napi_threadsafe_function function;
    atomic_int references;
};

typedef struct handle {
    handle_kind kind;
    void *object; /* NULL once closed. */
    log_sink *log;
    size_t references;
} handle;

typedef struct task {
    job job;
    const operation *operation; /* NULL closes the target. */
    handle *target, *made;
    upw_status status;
    napi_async_work work;
    napi_deferred deferred;
    napi_ref keep[2]; /* The arguments and the progress cells. */
} task;

static void sink_unref(log_sink *sink) {
    if (--sink->references) return;
    pthread_mutex_destroy(&sink->lock);
    free(sink);
}

void log_to_sink(void *context, upw_log_level level, const char *message) {
    log_sink *sink = context;
    char *line;
    if (asprintf(&line, "%d%s", (int)level, message) < 0) return;
    pthread_mutex_lock(&sink->lock);
    if (!sink->function ||
        napi_call_threadsafe_function(sink->function, line, napi_tsfn_nonblocking) != napi_ok) {
        sink->function = NULL;
        free(line);
    }
    pthread_mutex_unlock(&sink->lock);
}

static void deliver_log(napi_env env, napi_value function, void *context, void *line) {
    (void)context;
    napi_value text;
    if (env && napi_create_string_utf8(env, line, NAPI_AUTO_LENGTH, &text) == napi_ok)
        napi_call_function(env, function, function, 1, &text, NULL);
    free(line);
}

static void forget_log_function(napi_env env, void *data, void *hint) {
    (void)env, (void)hint;
    log_sink *sink = data;
    pthread_mutex_lock(&sink->lock);
    sink->function = NULL;
    pthread_mutex_unlock(&sink->lock);
    sink_unref(sink);
}

static log_sink *sink_open(napi_env env, napi_value function, napi_value name) {
    log_sink *sink = malloc(sizeof *sink);
    if (!sink) return NULL;
    *sink = (log_sink){.lock = PTHREAD_MUTEX_INITIALIZER, .references = 2};
    if (napi_create_threadsafe_function(env, function, NULL, name, 0, 1, sink, forget_log_function,
                                        NULL, deliver_log, &sink->function) != napi_ok) {
        free(sink);
        return NULL;
    }
    napi_unref_threadsafe_function(env, sink->function);
    return sink;
}

static void sink_close(log_sink *sink) {
    if (!sink) return;
    pthread_mutex_lock(&sink->lock);
    if (sink->function) napi_release_threadsafe_function(sink->function, napi_tsfn_release);
    sink->function = NULL;
    pthread_mutex_unlock(&sink->lock);
    sink_unref(sink);
}

static upw_status close_object(handle_kind kind, void *object, upw_error *err) {
    if (kind == HANDLE_CURSOR) upw_cursor_free(object);
    if (kind == HANDLE_PLAN) upw_plan_free(object);
    return kind == HANDLE_TABLE && object ? upw_close(object, err) : UPW_OK;
}

/* An object is still open here only when the thread ends. */
static void handle_unref(napi_env env, void *data, void *hint) {
    (void)env, (void)hint;
    handle *h = data;
    if (!h || --h->references) return;
    close_object(h->kind, h->object, NULL);
    sink_close(h->log);
    free(h);
}

static bool is_cancelled(void *context) {
    const progress_cells *cells = context;
    return cells->cancelled;
}

static void execute(napi_env env, void *data) {
    (void)env;
    task *t = data;
    job *j = &t->job;
    if (j->progress) upw_set_interrupt(&(upw_interrupt){is_cancelled, j->progress});
    t->status =
        t->operation ? t->operation->run(j) : close_object(t->target->kind, j->target, &j->err);
    upw_set_interrupt(NULL);
    upw_batch_free(j->input);
    upw_batch_free(j->output);
    upw_schema_free(j->schema);
}

static void free_ipc(napi_env env, void *data, void *hint) {
    (void)env, (void)hint;
    free(data);
}

static void set_text(napi_env env, napi_value object, const char *name, const char *text) {
    napi_value value;
    if (text && napi_create_string_utf8(env, text, NAPI_AUTO_LENGTH, &value) == napi_ok)
        napi_set_named_property(env, object, name, value);
}

/* Hands the job's rows and its new handle to the reply. */
static bool fill_reply(napi_env env, task *t, napi_value reply) {
    job *j = &t->job;
    napi_value value;
    set_text(env, reply, "text", j->text ? j->text : j->engine_text);
    if (j->ipc) {
        char *fitted = realloc(j->ipc, j->ipc_size);
        if (fitted) j->ipc = fitted;
        if (napi_create_external_buffer(env, j->ipc_size, j->ipc, free_ipc, NULL, &value) ==
            napi_no_external_buffers_allowed) {
            if (napi_create_buffer_copy(env, j->ipc_size, j->ipc, NULL, &value)) return false;
        } else {
            j->ipc = NULL;
        }
        if (napi_set_named_property(env, reply, "ipc", value)) return false;
    }
    if (!t->made || !t->made->object) return true;
    if (napi_create_external(env, t->made, handle_unref, NULL, &value)) return false;
    t->made->references++;
    return napi_set_named_property(env, reply, "handle", value) == napi_ok;
}

static void task_free(napi_env env, task *t) {
    for (size_t i = 0; i < 2; i++)
        if (t->keep[i]) napi_delete_reference(env, t->keep[i]);
    if (t->work) napi_delete_async_work(env, t->work);
    handle_unref(env, t->target, NULL);
    handle_unref(env, t->made, NULL);
    job_release(&t->job);
    free(t);
}

static void complete(napi_env env, napi_status status, void *data) {
    task *t = data;
    napi_value reply;
    if (t->made) t->made->object = t->job.made;
    if (!t->operation) {
        sink_close(t->target->log);
        t->target->log = NULL;
    }
    if (status == napi_ok && napi_create_object(env, &reply) == napi_ok) {
        if (t->status == UPW_OK && !fill_reply(env, t, reply)) {
            napi_value thrown;
            napi_get_and_clear_last_exception(env, &thrown);
            t->status = job_fail(&t->job, UPW_LIMIT, "the result is too large for JavaScript");
        }
        if (t->status != UPW_OK) {
            set_text(env, reply, "code", upw_status_name(t->status));
            set_text(env, reply, "text", t->job.err.message);
        }
        napi_resolve_deferred(env, t->deferred, reply);
    }
    task_free(env, t);
}

static const operation *find_operation(const char *name) {
    const operation *groups[] = {read_operations, write_operations, table_operations};
    for (size_t i = 0; i < sizeof groups / sizeof *groups; i++)
        for (const operation *op = groups[i]; op->name; op++)
            if (strcmp(op->name, name) == 0) return op;
    return NULL;
}

static bool has_type(napi_env env, napi_value value, napi_valuetype wanted) {
    napi_valuetype type;
    return napi_typeof(env, value, &type) == napi_ok && type == wanted;
}

static bool bind_target(napi_env env, task *t, napi_value wrapper) {
    if (t->operation && t->operation->takes == HANDLE_NONE) return true;
    void *data;
    if (napi_get_value_external(env, wrapper, &data)) return false;
    handle *h = data;
    if (!h->object || (t->operation && t->operation->takes != h->kind)) return false;
    t->target = h;
    h->references++;
    t->job.target = h->object;
    if (!t->operation) h->object = NULL;
    return true;
}

enum { NAME, TARGET, ARGUMENTS, PROGRESS, LOG, ARGUMENT_COUNT };

static bool prepare(napi_env env, task *t, const napi_value *argv) {
    char name[32];
    void *data;
    size_t size;
    if (napi_get_value_string_utf8(env, argv[NAME], name, sizeof name, NULL)) return false;
    t->operation = find_operation(name);
    if (!t->operation && strcmp(name, "close") != 0) return false;
    if (napi_get_buffer_info(env, argv[ARGUMENTS], &data, &size) ||
        napi_create_reference(env, argv[ARGUMENTS], 1, &t->keep[0]) ||
        !wire_next(&(wire){WIRE_LIST, data, size}, &t->job.arguments))
        return false;
    if (has_type(env, argv[PROGRESS], napi_object)) {
        napi_typedarray_type type;
        if (napi_get_typedarray_info(env, argv[PROGRESS], &type, &size, &data, NULL, NULL) ||
            type != napi_biguint64_array || size != 3 ||
            napi_create_reference(env, argv[PROGRESS], 1, &t->keep[1]))
            return false;
        t->job.progress = data;
    }
    if (t->operation && t->operation->makes != HANDLE_NONE) {
        if (!(t->made = malloc(sizeof *t->made))) return false;
        *t->made = (handle){.kind = t->operation->makes, .references = 1};
        if (has_type(env, argv[LOG], napi_function) &&
            !(t->job.log = t->made->log = sink_open(env, argv[LOG], argv[NAME])))
            return false;
    }
    return napi_create_async_work(env, NULL, argv[NAME], execute, complete, t, &t->work) ==
               napi_ok &&
           bind_target(env, t, argv[TARGET]);
}

/* call(name, target, arguments, progress, log) gives a promise of {code, text, ipc, handle}. */
static napi_value call(napi_env env, napi_callback_info info) {
    napi_value argv[ARGUMENT_COUNT], promise;
    size_t argc = ARGUMENT_COUNT;
    task *t = calloc(1, sizeof *t);
    if (t && !napi_get_cb_info(env, info, &argc, argv, NULL, NULL) && prepare(env, t, argv) &&
        !napi_create_promise(env, &t->deferred, &promise) && !napi_queue_async_work(env, t->work))
        return promise;
    if (t) task_free(env, t);
    napi_throw_error(env, NULL, "upwell: the call could not be started");
    return NULL;
}

NAPI_MODULE_INIT() {
    napi_value function;
    if (napi_create_function(env, "call", NAPI_AUTO_LENGTH, call, NULL, &function) ||
        napi_set_named_property(env, exports, "call", function))
        return NULL;
    set_text(env, exports, "version", upw_version());
    return exports;
}
