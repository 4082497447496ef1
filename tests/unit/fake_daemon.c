#include "tests/unit/fake_daemon.h"

#include <ftw.h>
#include <stdio.h>

#include "common/paths.h"

static void must(bool succeeded, const struct error *err)
{
    if (!succeeded) {
        fprintf(stderr, "the fake daemon failed: %s\n", err->text);
        abort();
    }
}

void fake_daemon_init(struct fake_daemon *daemon, int64_t host_memory, uint64_t seed)
{
    *daemon = (struct fake_daemon){
        .folder = "/tmp/paddock-XXXXXX", .host_memory = host_memory, .base = event_base_new()};
    must(mkdtemp(daemon->folder) != NULL, &(struct error){.text = "cannot make its folder"});
    fake_engine_init(&daemon->fake, daemon->base, seed);
}

void fake_daemon_write(struct fake_daemon *daemon, const char *name, const char *text)
{
    scoped_free char *path = xasprintf("%s/%s", daemon->folder, name);
    struct error err;

    must(path_write(path, text, strlen(text), 0600, &err), &err);
}

static struct config *config_of(const struct fake_daemon *daemon)
{
    struct error err;
    struct config *config = config_load(daemon->folder, &err);

    must(config != NULL, &err);
    return config;
}

static void restored(void *arg)
{
}

void fake_daemon_start(struct fake_daemon *daemon)
{
    struct pool_options options = {.instance = "test",
                                   .host_memory = daemon->host_memory,
                                   .overcommit = 1,
                                   .no_snapshots = true};
    struct error err;

    daemon->store = store_open(daemon->base, daemon->folder, &err);
    must(daemon->store != NULL, &err);
    daemon->tenants = tenants_open(daemon->base, daemon->store, config_of(daemon),
                                   &(struct tenants_options){daemon->folder, 60000}, &err);
    must(daemon->tenants != NULL, &err);
    daemon->vault = vault_open(
        daemon->base,
        &(struct vault_options){.state_folder = daemon->folder, .instance = options.instance},
        &err);
    must(daemon->vault != NULL, &err);
    daemon->pool = pool_new(daemon->base, &daemon->fake.engine, &options);
    daemon->sessions = sessions_open(daemon->base, daemon->pool, daemon->store, daemon->tenants,
                                     daemon->vault, restored, NULL, &err);
    must(daemon->sessions != NULL, &err);
    pool_configure(daemon->pool, tenants_config(daemon->tenants));
}

void fake_daemon_reload(struct fake_daemon *daemon)
{
    tenants_set_config(daemon->tenants, config_of(daemon));
    pool_configure(daemon->pool, tenants_config(daemon->tenants));
    sessions_reconsider(daemon->sessions);
}

void fake_daemon_turn(struct fake_daemon *daemon)
{
    fake_answer(&daemon->fake);
    event_base_loop(daemon->base, EVLOOP_NONBLOCK);
}

static void pool_stopped(void *arg)
{
    ((struct fake_daemon *)arg)->pool_stopped = true;
}

void fake_daemon_stop(struct fake_daemon *daemon)
{
    store_flush(daemon->store);
    sessions_stop(daemon->sessions);
    store_flush(daemon->store);
    daemon->pool_stopped = false;
    pool_stop(daemon->pool, pool_stopped, daemon);
    while (!daemon->pool_stopped) {
        fake_daemon_turn(daemon);
        usleep(50);
    }
    pool_free(daemon->pool);
    vault_close(daemon->vault);
    sessions_free(daemon->sessions);
    tenants_close(daemon->tenants);
    store_close(daemon->store);
}

static int entry_remove(const char *path, const struct stat *status, int type, struct FTW *place)
{
    return remove(path);
}

void fake_daemon_remove_folder(const struct fake_daemon *daemon)
{
    nftw(daemon->folder, entry_remove, 4, FTW_DEPTH);
}

void fake_daemon_clear(struct fake_daemon *daemon)
{
    fake_engine_clear(&daemon->fake);
    event_base_free(daemon->base);
    fake_daemon_remove_folder(daemon);
}
