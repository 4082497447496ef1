#include "tests/unit/vault_rig.h"

#include <sodium.h>
#include <stdio.h>

#include "tests/unit/unit.h"

static void head_add(struct evbuffer *stream, char tag, uint32_t number)
{
    evbuffer_add(stream, &tag, 1);
    evbuffer_add(stream, &number, sizeof number);
}

struct evbuffer *stream_from(const char *words)
{
    struct evbuffer *stream = evbuffer_new();
    scoped_free char *copy = xstrdup(words);
    scoped_free char *bytes = xrealloc(NULL, MIB);
    char *rest, *end;

    for (char *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        uint32_t seed[randombytes_SEEDBYTES / 4] = {strtoul(word + (*word == '@'), &end, 10)};
        uint32_t size = *end == ':' ? strtoul(end + 1, NULL, 10) : *end ? MIB : 100 * KIB;

        if (*word == '@') {
            head_add(stream, 'R', seed[0]);
            continue;
        }
        if (end == word)
            memset(bytes, *word, size);
        else
            randombytes_buf_deterministic(bytes, size, (unsigned char *)seed);
        head_add(stream, 'N', size);
        evbuffer_add(stream, bytes, size);
    }
    return stream;
}

int rig_set_up(void **state)
{
    struct rig *rig = xcalloc(1, sizeof *rig);

    *rig = (struct rig){.folder = "/tmp/paddock-vault-XXXXXX",
                        .options = {.state_folder = rig->folder, .instance = "one"},
                        .order = {.address = {"acme", "line", "a"}, .most_bytes = GIB}};
    assert_true(sodium_init() >= 0);
    assert_non_null(mkdtemp(rig->folder));
    rig_open(rig, "");
    *state = rig;
    return 0;
}

int rig_tear_down(void **state)
{
    scoped_free struct rig *rig = *state;

    rig_close(rig);
    rig_shell(rig, "rm -r \"$PWD\"");
    return 0;
}

void rig_open(struct rig *rig, const char *spared)
{
    struct checkpoint_address address = rig->order.address;
    scoped_free char *names = xstrdup(spared);
    struct error err;
    char *rest;

    rig_close(rig);
    rig->base = event_base_new();
    rig->vault = vault_open(rig->base, &rig->options, &err);
    assert_non_null(rig->vault);
    for (address.name = strtok_r(names, " ", &rest); address.name;
         address.name = strtok_r(NULL, " ", &rest))
        vault_spare(rig->vault, &address);
    vault_sweep(rig->vault);
}

void rig_close(struct rig *rig)
{
    if (!rig->vault)
        return;
    vault_close(rig->vault);
    event_base_free(rig->base);
    rig->vault = NULL;
}

void rig_wait(struct rig *rig, const bool *condition)
{
    alarm(120);
    while (!*condition)
        event_base_loop(rig->base, EVLOOP_ONCE);
    alarm(0);
}

static void writer_ready(const char *id, const char *base_id, void *arg)
{
    struct outcome *outcome = arg;

    outcome->is_ready = true;
    copy_text(outcome->id, sizeof outcome->id, id);
    copy_text(outcome->base_id, sizeof outcome->base_id, base_id ? base_id : "");
}

static void writer_consumed(size_t size, void *arg)
{
    ((struct outcome *)arg)->consumed += size;
}

static void outcome_end(const struct error *err, void *arg)
{
    struct outcome *outcome = arg;

    assert_false(outcome->is_done);
    outcome->is_done = true;
    if (err)
        outcome->err = *err;
}

static void writer_done(const struct checkpoint_facts *facts, const struct error *err, void *arg)
{
    if (facts)
        ((struct outcome *)arg)->facts = *facts;
    outcome_end(err, arg);
}

struct checkpoint_writer *rig_write(struct rig *rig, struct outcome *outcome)
{
    *outcome = (struct outcome){0};
    return checkpoint_write(
        rig->vault, &rig->order,
        &(struct checkpoint_writer_handler){writer_ready, writer_consumed, writer_done}, outcome);
}

/* Cut at odd places, heads too. */
static void writer_add_stream(struct checkpoint_writer *writer, struct evbuffer *stream)
{
    char bytes[70001];

    for (size_t i = 0; evbuffer_get_length(stream); i++) {
        int size = evbuffer_remove(stream, bytes, i % 2 ? sizeof bytes : 3);
        checkpoint_writer_add(writer, bytes, (size_t)size);
    }
    evbuffer_free(stream);
}

void writer_add_words(struct checkpoint_writer *writer, const char *words)
{
    writer_add_stream(writer, stream_from(words));
}

struct outcome rig_save_stream(struct rig *rig, struct evbuffer *stream)
{
    struct outcome outcome;
    struct checkpoint_writer *writer = rig_write(rig, &outcome);

    writer_add_stream(writer, stream);
    checkpoint_writer_commit(writer);
    rig_wait(rig, &outcome.is_done);
    return outcome;
}

struct outcome rig_save(struct rig *rig, const char *words)
{
    return rig_save_stream(rig, stream_from(words));
}

static void reader_opened(const struct checkpoint_facts *facts, void *arg)
{
    ((struct outcome *)arg)->facts = *facts;
}

static bool reader_data(const char *bytes, size_t size, void *arg)
{
    struct outcome *outcome = arg;

    outcome->is_ready = true;
    evbuffer_add(outcome->stream, bytes, size);
    return !outcome->is_paused;
}

struct checkpoint_reader *rig_read(struct rig *rig, struct outcome *outcome)
{
    *outcome = (struct outcome){.stream = evbuffer_new()};
    return checkpoint_read(
        rig->vault, &rig->order.address,
        &(struct checkpoint_reader_handler){reader_opened, reader_data, outcome_end}, outcome);
}

bool outcome_holds(struct outcome *outcome, const char *words)
{
    struct evbuffer *expected = stream_from(words);
    size_t size = evbuffer_get_length(expected);
    bool holds = !outcome->err.kind && evbuffer_get_length(outcome->stream) == size &&
                 (!size || memcmp(evbuffer_pullup(outcome->stream, -1),
                                  evbuffer_pullup(expected, -1), size) == 0);

    evbuffer_free(expected);
    evbuffer_free(outcome->stream);
    return holds;
}

bool rig_holds(struct rig *rig, const char *words)
{
    struct outcome outcome;

    rig_read(rig, &outcome);
    rig_wait(rig, &outcome.is_done);
    return outcome_holds(&outcome, words);
}

struct error rig_read_failure(struct rig *rig)
{
    struct outcome outcome;

    rig_read(rig, &outcome);
    rig_wait(rig, &outcome.is_done);
    evbuffer_free(outcome.stream);
    return outcome.err;
}

void flag_raise(void *flag)
{
    *(bool *)flag = true;
}

void rig_remove(struct rig *rig)
{
    bool is_done = false;

    checkpoint_remove(rig->vault, &rig->order.address, flag_raise, &is_done);
    rig_wait(rig, &is_done);
}

int64_t rig_shell(struct rig *rig, const char *command)
{
    scoped_free char *script =
        xasprintf("set -e; cd %s; L=checkpoints/one/%s/%s; %s", rig->folder,
                  rig->order.address.tenant, rig->order.address.lineage, command);
    FILE *output = popen(script, "r"); /* NOLINT(cert-env33-c) */
    char line[64] = "";

    assert_non_null(output);
    bool has_line = fgets(line, sizeof line, output) != NULL;
    if (pclose(output) != 0)
        fail_msg("this failed: %s", command);
    return has_line ? strtoll(line, NULL, 10) : 0;
}

void assert_tidy(struct rig *rig)
{
    assert_int_equal(rig_shell(rig, "find . -name '*.draft' -o -name untidy | wc -l"), 0);
    assert_int_equal(vault_usage(rig->vault, NULL, NULL),
                     rig_shell(rig, "echo $((0 $(find . -path './checkpoints/one/*' -type f "
                                    "-printf '+%b*512')))"));
}
