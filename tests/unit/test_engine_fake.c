/* The fake keeps the contract too, so what other tests show on it holds for a real engine. */
#include "tests/unit/engine_contract.h"
#include "tests/unit/fake_engine.h"

static struct fake_engine fake;

static void set_up(struct event_base *base)
{
    fake_engine_init(&fake, base, 1);
}

static void tear_down(const char *instance)
{
    fake_engine_clear(&fake);
}

static struct engine *engine_open(void)
{
    return &fake.engine;
}

static void turn(void)
{
    fake_answer(&fake);
    event_base_loop(fake.base, EVLOOP_NONBLOCK);
}

static void plan_failure(struct sandbox_plan *plan)
{
    plan->program = "/not/the/guest";
}

static void starved(evutil_socket_t fd, short what, void *name)
{
    fake_end(&fake, name, CONTAINER_OUT_OF_MEMORY);
    free(name);
}

/* From the loop, since nobody listens to the stream yet. */
static void starve(const char *name, struct engine_stream *stream)
{
    event_base_once(fake.base, -1, EV_TIMEOUT, starved, xstrdup(name), NULL);
}

static void container_kill(const char *name)
{
    fake_end(&fake, name, CONTAINER_KILLED);
}

static void cut_connections(void)
{
    fake_cut_connections(&fake);
}

static void set_service(enum engine_service service)
{
    fake.is_down = service != SERVICE_WORKS;
}

int main(void)
{
    return engine_contract_run(&(struct engine_rig){.image = "image",
                                                    .set_up = set_up,
                                                    .tear_down = tear_down,
                                                    .open = engine_open,
                                                    .turn = turn,
                                                    .plan_failure = plan_failure,
                                                    .starve = starve,
                                                    .kill = container_kill,
                                                    .cut_connections = cut_connections,
                                                    .set_service = set_service});
}
