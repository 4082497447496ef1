#include "manager/workers/workers.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "common/background.h"

enum { THREADS = 4 };

struct workers {
    pthread_t threads[THREADS];
    size_t started, unfinished;
    int wake_fd;
    struct event *woken;

    pthread_mutex_t mutex; /* guards the rest, and the lanes */
    pthread_cond_t work_arrived;
    TAILQ_HEAD(, lane) waiting;
    struct steps ran;
    bool closing;
};

/* Called with the mutex held, and lets go of it while it works. */
static void lane_take_turn(struct workers *workers, struct lane *lane)
{
    struct step *step = TAILQ_FIRST(&lane->steps);

    TAILQ_REMOVE(&workers->waiting, lane, link);
    TAILQ_REMOVE(&lane->steps, step, link);
    pthread_mutex_unlock(&workers->mutex);
    step->run(step);
    pthread_mutex_lock(&workers->mutex);
    lane->is_active = !TAILQ_EMPTY(&lane->steps);
    if (lane->is_active)
        TAILQ_INSERT_TAIL(&workers->waiting, lane, link);
    TAILQ_INSERT_TAIL(&workers->ran, step, link);
    eventfd_write(workers->wake_fd, 1);
}

static void *worker_run(void *arg)
{
    struct workers *workers = arg;

    pthread_mutex_lock(&workers->mutex);
    while (!workers->closing) {
        if (TAILQ_EMPTY(&workers->waiting))
            pthread_cond_wait(&workers->work_arrived, &workers->mutex);
        else
            lane_take_turn(workers, TAILQ_FIRST(&workers->waiting));
    }
    pthread_mutex_unlock(&workers->mutex);
    return NULL;
}

static void woken(evutil_socket_t fd, short what, void *arg)
{
    struct workers *workers = arg;
    struct steps ran = TAILQ_HEAD_INITIALIZER(ran);
    struct step *step, *next;
    eventfd_t wakes;

    eventfd_read(fd, &wakes);
    pthread_mutex_lock(&workers->mutex);
    TAILQ_CONCAT(&ran, &workers->ran, link);
    pthread_mutex_unlock(&workers->mutex);
    TAILQ_FOREACH_REMOVING(step, next, &ran, link) {
        workers->unfinished--;
        step->finish(step);
    }
}

struct workers *workers_new(struct event_base *base)
{
    struct workers *workers = xcalloc(1, sizeof *workers);

    *workers = (struct workers){.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                .mutex = PTHREAD_MUTEX_INITIALIZER,
                                .work_arrived = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&workers->waiting);
    TAILQ_INIT(&workers->ran);
    workers->woken = event_new(base, workers->wake_fd, EV_READ | EV_PERSIST, woken, workers);
    event_add(workers->woken, NULL);
    return workers;
}

void workers_start(struct workers *workers)
{
    while (workers->started < THREADS)
        workers->threads[workers->started++] = background_start(worker_run, workers);
}

void workers_submit(struct workers *workers, struct lane *lane, struct step *step)
{
    workers->unfinished++;
    pthread_mutex_lock(&workers->mutex);
    if (!lane->is_active) {
        lane->is_active = true;
        TAILQ_INIT(&lane->steps);
        TAILQ_INSERT_TAIL(&workers->waiting, lane, link);
        pthread_cond_signal(&workers->work_arrived);
    }
    TAILQ_INSERT_TAIL(&lane->steps, step, link);
    pthread_mutex_unlock(&workers->mutex);
}

void workers_free(struct workers *workers)
{
    while (workers->unfinished) {
        workers_start(workers);
        poll(&(struct pollfd){.fd = workers->wake_fd, .events = POLLIN}, 1, -1);
        woken(workers->wake_fd, EV_READ, workers);
    }
    pthread_mutex_lock(&workers->mutex);
    workers->closing = true;
    pthread_cond_broadcast(&workers->work_arrived);
    pthread_mutex_unlock(&workers->mutex);
    for (size_t i = 0; i < workers->started; i++)
        pthread_join(workers->threads[i], NULL);
    event_free(workers->woken);
    close(workers->wake_fd);
    free(workers);
}
