/* Stopping a call early, and reading its progress, with no need for the GIL.
 *
 * A meter is shared between a call and Python: the engine writes its progress there, and Python may
 * cancel it or give it a deadline. A call obeys every meter that its thread runs `under`.
 *
 * Python only notes a signal, and runs its handler once the main thread is back. So for the length
 * of a call on that thread, a handler here notes SIGINT too and passes it on. That is done only if
 * Python's is the default one: a program with its own may mean the call to finish, and
 * _running.py sees to those. */
#include "native.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

/* ---- Meters ---- */

#define METER "upwell.meter"

typedef struct meter {
    _Atomic uint64_t done, total;
    atomic_bool cancelled;
    double deadline; /* On the clock of seconds_now, or 0. */
} meter;

typedef struct frame {
    const meter *meter;
    const struct frame *outer;
} frame;

static _Thread_local const frame *innermost;

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static bool some_meter_says_stop(void) {
    for (const frame *f = innermost; f; f = f->outer)
        if (f->meter->cancelled || (f->meter->deadline > 0 && seconds_now() >= f->meter->deadline))
            return true;
    return false;
}

static int as_meter(PyObject *capsule, meter **out) {
    *out = PyCapsule_GetPointer(capsule, METER);
    return *out != NULL;
}

static bool report(void *context, uint64_t done, uint64_t total) {
    meter *m = context;
    m->total = total;
    m->done = done;
    return !m->cancelled;
}

int as_progress(PyObject *capsule, upw_progress *out) {
    *out = (upw_progress){report, PyCapsule_GetPointer(capsule, METER)};
    return out->context != NULL;
}

static void free_meter(PyObject *capsule) {
    free(PyCapsule_GetPointer(capsule, METER));
}

FUNCTION(meter_new) {
    double seconds = -1;
    if (!PyArg_ParseTuple(args, "|d", &seconds)) return NULL;
    meter *m = calloc(1, sizeof *m);
    if (!m) return PyErr_NoMemory();
    if (seconds >= 0) m->deadline = seconds_now() + seconds;
    PyObject *capsule = PyCapsule_New(m, METER, free_meter);
    if (!capsule) free(m);
    return capsule;
}

FUNCTION(meter_poll) {
    meter *m;
    int cancel = 0;
    if (!PyArg_ParseTuple(args, "O&|p", as_meter, &m, &cancel)) return NULL;
    if (cancel) m->cancelled = true;
    unsigned long long done = m->done, total = m->total;
    return Py_BuildValue("KK", done, total);
}

FUNCTION(under) {
    meter *m;
    PyObject *work;
    if (!PyArg_ParseTuple(args, "O&O", as_meter, &m, &work)) return NULL;
    frame here = {m, innermost};
    innermost = &here;
    PyObject *result = PyObject_CallNoArgs(work);
    innermost = here.outer;
    return result;
}

FUNCTION(must_stop) {
    return PyArg_ParseTuple(args, "") ? PyBool_FromLong(some_meter_says_stop()) : NULL;
}

/* ---- Ctrl-C ---- */

static struct sigaction passed_to;
static atomic_bool sigint_came;
/* The main thread's call and the reads of streams may overlap. The first installs the handler, and
 * the last removes it. */
static pthread_mutex_t noting_lock = PTHREAD_MUTEX_INITIALIZER;
static size_t noting;

static void note_sigint(int number, siginfo_t *info, void *context) {
    if (passed_to.sa_flags & SA_SIGINFO)
        passed_to.sa_sigaction(number, info, context);
    else
        passed_to.sa_handler(number);
    sigint_came = true;
}

static bool install_handler(void) {
    struct sigaction action;
    if (sigaction(SIGINT, NULL, &action) != 0) return false;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) return false;
    /* It is in place already in a child that another thread forked during a call. */
    if (action.sa_sigaction != note_sigint) passed_to = action;
    sigint_came = false;
    action.sa_sigaction = note_sigint;
    action.sa_flags |= SA_SIGINFO;
    return sigaction(SIGINT, &action, NULL) == 0;
}

static void forget_other_threads(void) {
    noting_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    noting = 0;
}

static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_other_threads);
}

static bool start_noting_sigint(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&noting_lock);
    bool started = noting || install_handler();
    noting += started;
    pthread_mutex_unlock(&noting_lock);
    return started;
}

/* The program may have set a handler of its own while a stream was being read. */
static void stop_noting_sigint(void) {
    struct sigaction found;
    pthread_mutex_lock(&noting_lock);
    if (--noting == 0 && sigaction(SIGINT, &passed_to, &found) == 0 &&
        found.sa_sigaction != note_sigint)
        sigaction(SIGINT, &found, NULL);
    pthread_mutex_unlock(&noting_lock);
}

/* ---- Around a call ---- */

static bool requested(void *context) {
    const call *c = context;
    return (c->notes_sigint && sigint_came) || some_meter_says_stop();
}

bool stopping_begin(call *c) {
    PyObject *answer = PyObject_CallNoArgs(hooks.ctrl_c_raises);
    if (!answer) return false;
    c->notes_sigint = answer == Py_True && start_noting_sigint();
    Py_DECREF(answer);
    if (c->notes_sigint || innermost) upw_set_interrupt(&(upw_interrupt){requested, c});
    return true;
}

void stopping_end(const call *c) {
    upw_set_interrupt(NULL);
    if (c->notes_sigint) stop_noting_sigint();
}

/* ---- Streams ---- */

/* A stream that heeds Ctrl-C on whichever thread pulls it. It wraps the engine's. */

static int stream_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out) {
    struct ArrowArrayStream *inner = stream->private_data;
    return inner->get_schema(inner, out);
}

static int stream_next(struct ArrowArrayStream *stream, struct ArrowArray *out) {
    struct ArrowArrayStream *inner = stream->private_data;
    call c = {.notes_sigint = start_noting_sigint()};
    upw_set_interrupt(&(upw_interrupt){requested, &c});
    int failure = inner->get_next(inner, out);
    stopping_end(&c);
    return failure;
}

static const char *stream_error(struct ArrowArrayStream *stream) {
    struct ArrowArrayStream *inner = stream->private_data;
    return inner->get_last_error(inner);
}

static void stream_release(struct ArrowArrayStream *stream) {
    struct ArrowArrayStream *inner = stream->private_data;
    inner->release(inner);
    free(inner);
    stream->release = NULL;
}

FUNCTION(stoppable_stream) {
    PyObject *capsule;
    if (!PyArg_ParseTuple(args, "O", &capsule)) return NULL;
    struct ArrowArrayStream *stream = PyCapsule_GetPointer(capsule, "arrow_array_stream");
    if (!stream) return NULL;
    struct ArrowArrayStream *inner = malloc(sizeof *inner);
    if (!inner) return PyErr_NoMemory();
    *inner = *stream;
    *stream =
        (struct ArrowArrayStream){stream_schema, stream_next, stream_error, stream_release, inner};
    return Py_NewRef(capsule);
}

PyMethodDef stopping_functions[] = {ENTRY(meter_new), ENTRY(meter_poll),       ENTRY(under),
                                    ENTRY(must_stop), ENTRY(stoppable_stream), {0}};
