#include "manager/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/queue.h>

#include "common/background.h"
#include "common/log.h"
#include "common/units.h"
#include "common/wire/timer.h"
#include "manager/store/database.h"

enum { GATHER_MS = 50, RETRY_MS = 1000 };

struct job {
    enum statement statement;
    json_t *parameters, *rows;
    struct error *failure; /* NULL on success */
    store_done_fn *done;
    void *arg;
    TAILQ_ENTRY(job) link;
};

TAILQ_HEAD(jobs, job);

/* A thread, with its own connection. */
struct worker {
    struct store *store;
    struct database *database;
    pthread_t thread;
    pthread_cond_t work_arrived;
    struct jobs jobs; /* this and the next are under the store's mutex */
    bool working;
};

struct store {
    struct worker writer, scanner; /* a scan passes through the first to the second */
    int lock_fd, wake_fd;
    struct event *woken, *gathered, *retry;
    struct error write_failure; /* kind 0 if the latest write succeeded */

    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t went_idle;
    struct jobs finished;
    bool closing;
};

static void job_fail(struct job *job, const struct error *err)
{
    json_decref(job->rows);
    job->rows = NULL;
    job->failure = xrealloc(job->failure, sizeof *err);
    *job->failure = *err;
}

static void read_run(struct database *database, struct job *job)
{
    struct error err;

    job->rows = database_run(database, job->statement, job->parameters, &err);
    if (!job->rows)
        job_fail(job, &err);
}

/* The writes of a batch stand or fall together. Reads go on even when the disk is full. */
static void batch_run(struct database *database, struct jobs *batch)
{
    bool writes = false, durable = false;
    struct error err;
    struct job *job;

    TAILQ_FOREACH(job, batch, link) {
        writes |= database_writes(database, job->statement);
        durable |= statements[job->statement].durable;
    }
    bool stored = !writes || database_begin(database, durable, &err);
    TAILQ_FOREACH(job, batch, link) {
        if (!database_writes(database, job->statement)) {
            if (!statements[job->statement].scans)
                read_run(database, job);
        } else if (stored) {
            job->rows = database_run(database, job->statement, job->parameters, &err);
            stored = job->rows != NULL;
        }
    }
    if (!writes || (stored && database_commit(database, &err)))
        return;
    database_rollback(database);
    TAILQ_FOREACH(job, batch, link) {
        if (database_writes(database, job->statement))
            job_fail(job, &err);
    }
}

/* Both are called with the mutex held, and let go of it while they work. */
static void writer_work(struct store *store)
{
    struct jobs batch = TAILQ_HEAD_INITIALIZER(batch);
    struct job *job, *next;

    TAILQ_CONCAT(&batch, &store->writer.jobs, link);
    pthread_mutex_unlock(&store->mutex);
    batch_run(store->writer.database, &batch);
    pthread_mutex_lock(&store->mutex);
    TAILQ_FOREACH_REMOVING(job, next, &batch, link) {
        struct jobs *onward =
            statements[job->statement].scans ? &store->scanner.jobs : &store->finished;
        TAILQ_INSERT_TAIL(onward, job, link);
    }
    if (!TAILQ_EMPTY(&store->scanner.jobs))
        pthread_cond_signal(&store->scanner.work_arrived);
}

static void scanner_work(struct store *store)
{
    struct job *job = TAILQ_FIRST(&store->scanner.jobs);

    TAILQ_REMOVE(&store->scanner.jobs, job, link);
    pthread_mutex_unlock(&store->mutex);
    read_run(store->scanner.database, job);
    pthread_mutex_lock(&store->mutex);
    TAILQ_INSERT_TAIL(&store->finished, job, link);
}

static void *worker_run(void *arg)
{
    struct worker *worker = arg;
    struct store *store = worker->store;

    pthread_mutex_lock(&store->mutex);
    while (!store->closing) {
        if (TAILQ_EMPTY(&worker->jobs)) {
            pthread_cond_broadcast(&store->went_idle);
            pthread_cond_wait(&worker->work_arrived, &store->mutex);
            continue;
        }
        worker->working = true;
        (worker == &store->writer ? writer_work : scanner_work)(store);
        worker->working = false;
        eventfd_write(store->wake_fd, 1);
    }
    pthread_mutex_unlock(&store->mutex);
    return NULL;
}

static bool worker_is_busy(const struct worker *worker)
{
    return worker->working || !TAILQ_EMPTY(&worker->jobs);
}

/* Takes `database`. */
static void worker_start(struct worker *worker, struct store *store, struct database *database)
{
    *worker = (struct worker){
        .store = store, .database = database, .work_arrived = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&worker->jobs);
    worker->thread = background_start(worker_run, worker);
}

static void worker_stop(struct worker *worker)
{
    pthread_cond_signal(&worker->work_arrived);
    pthread_join(worker->thread, NULL);
    database_close(worker->database);
}

static void health_note(struct store *store, const struct error *failure)
{
    if (failure && !store->write_failure.kind)
        log_error("store.failed", "problem", failure->text);
    else if (!failure && store->write_failure.kind)
        log_info("store.recovered");
    if (failure) {
        store->write_failure = *failure;
        timer_start(store->retry, RETRY_MS);
    } else {
        store->write_failure.kind = 0;
    }
}

/* Returns how many jobs there were. */
static size_t finished_deliver(struct store *store)
{
    struct jobs finished = TAILQ_HEAD_INITIALIZER(finished);
    struct job *job, *next;
    eventfd_t wakes;
    size_t count = 0;

    eventfd_read(store->wake_fd, &wakes);
    pthread_mutex_lock(&store->mutex);
    TAILQ_CONCAT(&finished, &store->finished, link);
    pthread_mutex_unlock(&store->mutex);

    TAILQ_FOREACH_REMOVING(job, next, &finished, link) {
        /* A statement that changed no row proves nothing about the disk. */
        if (job->failure ? database_writes(store->writer.database, job->statement)
                         : job->statement == AUDIT_ADD)
            health_note(store, job->failure);
        if (job->done)
            job->done(job->rows, job->failure, job->arg);
        json_decref(job->parameters);
        json_decref(job->rows);
        free(job->failure);
        free(job);
        count++;
    }
    return count;
}

static void woken(evutil_socket_t fd, short what, void *arg)
{
    finished_deliver(arg);
}

static void gathered(evutil_socket_t fd, short what, void *arg)
{
    pthread_cond_signal(&((struct store *)arg)->writer.work_arrived);
}

/* Finds out when writing works again, and marks the gap in the audit log. */
static void retry(evutil_socket_t fd, short what, void *arg)
{
    struct store *store = arg;

    if (store->write_failure.kind)
        store_submit(store, AUDIT_ADD,
                     json_pack("{s:I,s:s,s:s}", "at_ms", (json_int_t)wall_ms(), "action",
                               "store.recovered", "result", "ok"),
                     NULL, NULL);
}

void store_submit(struct store *store, enum statement statement, json_t *parameters,
                  store_done_fn *done, void *arg)
{
    struct job *job = xcalloc(1, sizeof *job);

    *job = (struct job){.statement = statement, .parameters = parameters, .done = done, .arg = arg};
    pthread_mutex_lock(&store->mutex);
    TAILQ_INSERT_TAIL(&store->writer.jobs, job, link);
    pthread_mutex_unlock(&store->mutex);
    if (done)
        event_schedule(store->gathered);
    else if (!evtimer_pending(store->gathered, NULL))
        timer_start(store->gathered, GATHER_MS);
}

void store_flush(struct store *store)
{
    do { /* a callback may submit more */
        pthread_mutex_lock(&store->mutex);
        pthread_cond_signal(&store->writer.work_arrived);
        while (worker_is_busy(&store->writer) || worker_is_busy(&store->scanner))
            pthread_cond_wait(&store->went_idle, &store->mutex);
        pthread_mutex_unlock(&store->mutex);
    } while (finished_deliver(store) > 0);
}

struct outcome {
    json_t *rows;
    struct error *err;
};

static void outcome_keep(json_t *rows, const struct error *err, void *arg)
{
    struct outcome *outcome = arg;

    outcome->rows = json_incref(rows);
    if (err)
        *outcome->err = *err;
}

json_t *store_run_now(struct store *store, enum statement statement, json_t *parameters,
                      struct error *err)
{
    struct outcome outcome = {.err = err};

    store_submit(store, statement, parameters, outcome_keep, &outcome);
    store_flush(store);
    return outcome.rows;
}

bool store_identity(struct store *store, const char *name, size_t digits, struct token *value,
                    struct error *err)
{
    scoped_json *setting = json_pack("{s:s,s:s}", "name", name, "value", token_random(digits).text);
    scoped_json *found = store_run_now(store, SETTING_GET, json_incref(setting), err);
    const json_t *stored = json_array_get(found, 0);
    scoped_json *added =
        found && !stored ? store_run_now(store, SETTING_ADD, json_incref(setting), err) : NULL;

    copy_text(value->text, sizeof value->text,
              json_get_text(stored ? stored : setting, "value", ""));
    return stored || added;
}

bool store_is_new(const struct store *store)
{
    return database_is_new(store->writer.database);
}

bool store_is_healthy(struct store *store, struct error *err)
{
    if (store->write_failure.kind)
        *err = store->write_failure;
    return !store->write_failure.kind;
}

static int folder_lock(const char *folder, struct error *err)
{
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        return fd;
    if (errno == EWOULDBLOCK)
        error_set(err, ERR_CONFLICT,
                  "another paddockd is using the state folder %s; stop it, or give this one its "
                  "own with --state",
                  folder);
    else
        error_set(err, ERR_INVALID, "cannot use the state folder %s: %s; name another with --state",
                  folder, strerror(errno));
    fd_release(&fd);
    return -1;
}

struct store *store_open(struct event_base *base, const char *folder, struct error *err)
{
    scoped_free char *path = xasprintf("%s/paddock.db", folder);
    scoped_fd lock_fd = folder_lock(folder, err);
    struct database *database = lock_fd >= 0 ? database_open(path, err) : NULL;
    struct database *reader = database ? database_open_reader(path, err) : NULL;

    if (!reader) {
        if (database)
            database_close(database);
        return NULL;
    }
    struct store *store = xcalloc(1, sizeof *store);
    *store = (struct store){.lock_fd = lock_fd,
                            .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                            .mutex = PTHREAD_MUTEX_INITIALIZER,
                            .went_idle = PTHREAD_COND_INITIALIZER};
    lock_fd = -1;
    TAILQ_INIT(&store->finished);
    store->woken = event_new(base, store->wake_fd, EV_READ | EV_PERSIST, woken, store);
    store->gathered = evtimer_new(base, gathered, store);
    store->retry = evtimer_new(base, retry, store);
    event_add(store->woken, NULL);
    worker_start(&store->scanner, store, reader);
    worker_start(&store->writer, store, database);
    return store;
}

void store_close(struct store *store)
{
    store_flush(store);
    pthread_mutex_lock(&store->mutex);
    store->closing = true;
    pthread_mutex_unlock(&store->mutex);
    worker_stop(&store->scanner);
    worker_stop(&store->writer); /* last, since the last connection folds the log into the file */

    event_free(store->woken);
    event_free(store->gathered);
    event_free(store->retry);
    close(store->wake_fd);
    close(store->lock_fd);
    free(store);
}
