#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>

#include "common/log.h"
#include "common/units.h"
#include "tests/unit/unit.h"
#include "tests/unit/vault_rig.h"

#define assert_saves(rig, words) assert_int_equal(rig_save(rig, words).err.kind, 0)
#define assert_fails(result, expected_kind, part)                                                  \
    do {                                                                                           \
        struct error failure = (result);                                                           \
        assert_int_equal(failure.kind, expected_kind);                                             \
        assert_contains(failure.text, part);                                                       \
    } while (0)
#define assert_uses(rig, kib)                                                                      \
    assert_in_range(vault_usage((rig)->vault, "acme", NULL), (kib)*KIB, ((kib) + 24) * KIB)

/* The linker sends the vault's changes to the disk through here. Once `calls_left` have passed,
 * the next kills the process or, from then on, every one that needs room finds none. */
static atomic_int calls_left = -1;
static atomic_bool kills;

static bool disk_refuses(bool needs_room)
{
    if (calls_left > 0 && (kills || needs_room))
        calls_left--;
    else if (calls_left == 0 && kills)
        raise(SIGKILL);
    else if (calls_left == 0 && needs_room)
        return true;
    return false;
}

/* NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses) */
#define WRAP(type, name, needs_room, parameters, arguments)                                        \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        if (!disk_refuses(needs_room))                                                             \
            return __real_##name arguments;                                                        \
        errno = ENOSPC;                                                                            \
        return -1;                                                                                 \
    }
WRAP(ssize_t, pwrite, true, (int fd, const void *bytes, size_t size, off_t at),
     (fd, bytes, size, at))
WRAP(int, rename, true, (const char *from, const char *to), (from, to))
WRAP(int, mkdir, true, (const char *path, mode_t mode), (path, mode))
WRAP(int, fsync, false, (int fd), (fd))
WRAP(int, unlink, false, (const char *path), (path))
WRAP(int, unlinkat, false, (int fd, const char *path, int flags), (fd, path, flags))
WRAP(int, ftruncate, false, (int fd, off_t size), (fd, size))
WRAP(int, fallocate, false, (int fd, int mode, off_t at, off_t size), (fd, mode, at, size))
/* NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses) */

#define FLIP(file, offset)                                                                         \
    "for f in " file "; do dd if=$f bs=1 skip=" #offset " count=1 status=none | "                  \
    "LC_ALL=C tr '\\000-\\377' '\\001-\\377\\000' | "                                              \
    "dd of=$f bs=1 seek=" #offset " conv=notrunc status=none; done"

static void what_is_written_is_read_back_after_a_restart(void **state)
{
    struct rig *rig = *state;
    const char *words = "1 2:1 z 3:1048576 4:1048576 1";
    int64_t before = wall_ms(), size = 200 * KIB + 3 * MIB + 1;
    struct outcome saved = rig_save(rig, words), read;

    assert_string_equal(saved.facts.id, saved.id);
    assert_int_equal(saved.facts.size, size);
    assert_int_equal(saved.consumed, size + 6 * INT64_C(5));
    assert_in_range(saved.facts.saved_ms, before, wall_ms());
    rig_open(rig, "a");
    rig_read(rig, &read);
    rig_wait(rig, &read.is_done);
    assert_string_equal(read.facts.id, saved.id);
    assert_int_equal(read.facts.saved_ms, saved.facts.saved_ms);
    assert_true(outcome_holds(&read, words));
    assert_uses(rig, 2148); /* the letters are compressed, and the twin is shared */
    assert_tidy(rig);

    assert_saves(rig, "");
    assert_true(rig_holds(rig, ""));
    rig_remove(rig);
    rig_remove(rig);
    assert_int_equal(rig_read_failure(rig).kind, ERR_NOT_FOUND);
    assert_int_equal(rig_shell(rig, "ls checkpoints/one/acme | wc -l"), 0);
    assert_tidy(rig);
}

static void nothing_is_made_until_the_first_save_and_then_nothing_is_legible(void **state)
{
    struct rig *rig = *state;
    struct evbuffer *stream = evbuffer_new();

    rig_remove(rig);
    assert_int_equal(rig_read_failure(rig).kind, ERR_NOT_FOUND);
    assert_int_equal(rig_shell(rig, "ls | wc -l"), 0);
    evbuffer_add(stream, "N\x0a\0\0\0top secret", 15);
    assert_int_equal(rig_save_stream(rig, stream).err.kind, 0);
    assert_int_equal(rig_shell(rig, "grep -rl secret . | wc -l"), 0);
    assert_int_equal(rig_shell(rig, "test -s storage.key; find . -perm /077 | wc -l"), 0);
}

static void pieces_are_shared_within_a_lineage_and_freed_with_their_last_user(void **state)
{
    struct rig *rig = *state;
    struct outcome first = rig_save(rig, "1 2 3 4");

    rig->order.address.name = "b";
    rig->order.base = "a";
    assert_string_equal(rig_save(rig, "@3 5 @0").base_id, first.id);
    rig->order.address.name = "c";
    rig->order.base = "absent";
    assert_string_equal(rig_save(rig, "5 1").base_id, "");
    assert_uses(rig, 500);

    rig->order.address.name = "a";
    rig_remove(rig);
    assert_uses(rig, 300);
    rig->order.address.name = "b";
    assert_true(rig_holds(rig, "4 5 1"));
    rig->order.address.lineage = "other";
    assert_saves(rig, "4 5 1");
    assert_uses(rig, 610);
    assert_int_equal(vault_usage(rig->vault, "nobody", NULL), 0);
    assert_tidy(rig);
}

static void a_removed_piece_is_wiped_even_if_it_frees_no_block(void **state)
{
    struct rig *rig = *state;

    assert_saves(rig, "1:100 2:1000 3:100");
    assert_saves(rig, "1:100 3:100");
    assert_in_range(rig_shell(rig, "cat $L/*.pack | tr -d '\\000' | wc -c"), 250, 280);
}

static void one_changed_piece_of_a_thousand_costs_under_a_hundredth(void **state)
{
    struct rig *rig = *state;
    char all[16000] = "", changed[16000] = "5000:16384", expected[16000] = "5000:16384";

    for (int i = 0; i < 1000; i++) {
        sprintf(all + strlen(all), " %d:16384", i);
        if (i) {
            sprintf(changed + strlen(changed), " @%d", i);
            sprintf(expected + strlen(expected), " %d:16384", i);
        }
    }
    assert_saves(rig, all);
    int64_t usage = vault_usage(rig->vault, "acme", NULL);
    rig->order.address.name = "b";
    rig->order.base = "a";
    assert_saves(rig, changed);
    assert_in_range(vault_usage(rig->vault, "acme", NULL), usage, usage + usage / 100);
    assert_true(rig_holds(rig, expected));
}

static void a_malformed_or_oversized_stream_loses_no_earlier_save(void **state)
{
    static const char heads[][5] = {"X\1\0\0", "N\0\0\0", "N\1\0\x10", "N\2\0\0", "R\1\0\0"};
    struct rig *rig = *state;
    struct evbuffer *stream;

    assert_saves(rig, "1:10");
    assert_fails(rig_save(rig, "@0").err, ERR_INVALID, "base lacks");
    rig->order.base = "a";
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        stream = stream_from("2");
        evbuffer_add(stream, heads[i], sizeof heads[i]);
        assert_fails(rig_save_stream(rig, stream).err, ERR_INVALID, "malformed");
    }
    stream = evbuffer_new();
    for (int i = 0; i <= 1000000; i++)
        evbuffer_add(stream, "R\0\0\0", 5);
    assert_fails(rig_save_stream(rig, stream).err, ERR_TOO_LARGE, "1000000 pieces");
    rig->order.most_bytes = 25;
    assert_fails(rig_save(rig, "@0 @0 @0").err, ERR_TOO_LARGE, "25 B");
    assert_fails(rig_save(rig, "2:26").err, ERR_TOO_LARGE, "25 B");
    assert_true(rig_holds(rig, "1:10"));
    assert_uses(rig, 0);
    assert_tidy(rig);
}

static void the_tenant_s_limit_is_judged_as_after_the_replacement(void **state)
{
    struct rig *rig = *state;

    rig->order.limits.tenant = 350 * KIB;
    assert_saves(rig, "1 2 3");
    assert_saves(rig, "4 5 6");
    assert_fails(rig_save(rig, "4 5 6 7").err, ERR_LIMIT, "limits.storage of 350 KiB");
    rig->order.address.lineage = "other";
    struct outcome early = rig_save(rig, "7:1048576 8:1048576 9:1048576");
    assert_int_equal(early.err.kind, ERR_LIMIT);
    assert_true(early.consumed < 2 * MIB);
    rig->order.address.tenant = "globex";
    assert_saves(rig, "1 2 3");

    rig->order.address = (struct checkpoint_address){"acme", "line", "a", NULL};
    assert_true(rig_holds(rig, "4 5 6"));
    rig->order.limits.tenant = KIB;
    assert_saves(rig, "4 5 6");
    assert_saves(rig, "8 9");
    assert_uses(rig, 200);
    assert_tidy(rig);
}

static void two_writes_cannot_both_take_the_last_room(void **state)
{
    struct rig *rig = *state;
    struct outcome outcomes[2];

    rig->order.limits.tenant = 350 * KIB;
    for (int i = 0; i < 2; i++) {
        rig->order.address.lineage = i ? "left" : "right";
        struct checkpoint_writer *writer = rig_write(rig, &outcomes[i]);
        writer_add_words(writer, "1 2");
        checkpoint_writer_commit(writer);
    }
    rig_wait(rig, &outcomes[0].is_done);
    rig_wait(rig, &outcomes[1].is_done);
    assert_int_equal(outcomes[0].err.kind + outcomes[1].err.kind, ERR_LIMIT);
    assert_tidy(rig);
}

static void the_floor_stops_writes_but_not_reads_or_removals(void **state)
{
    struct rig *rig = *state;

    assert_saves(rig, "1");
    rig->options.disk_floor = MIB * GIB;
    rig_open(rig, "a");
    assert_fails(rig_save(rig, "2").err, ERR_UNAVAILABLE, "--disk-floor");
    assert_true(rig_holds(rig, "1"));
    rig_remove(rig);
    assert_int_equal(vault_usage(rig->vault, "acme", NULL), 0);
}

static void a_disk_that_fills_at_any_point_loses_no_earlier_save(void **state)
{
    struct rig *rig = *state;
    const char *saves[] = {"1 2 3", "1 4 5 3"};

    for (size_t save = 0; save < COUNT_OF(saves); save++) {
        for (int room = 0;; room++) {
            calls_left = room;
            struct error err = rig_save(rig, saves[save]).err;
            calls_left = -1;
            if (!err.kind) {
                assert_true(room > 3);
                break;
            }
            assert_fails(err, ERR_UNAVAILABLE, "disk is full");
            assert_true(save ? rig_holds(rig, saves[0]) : rig_read_failure(rig).kind);
            assert_uses(rig, save ? 300 : 0);
            assert_tidy(rig);
        }
    }
    calls_left = 0;
    rig_remove(rig);
    calls_left = -1;
    assert_int_equal(vault_usage(rig->vault, "acme", NULL), 0);
}

/* Each version keeps some of the last one's pieces. */
static char *version_words(int version)
{
    return xasprintf("0 %d %d %d:5000", 1 + version / 2, 1000 + version, 2000 + version / 3);
}

/* Tells `fd` of each version that has landed, until it is killed. */
_Noreturn static void versions_save(struct rig *rig, int version, int fd)
{
    rig_open(rig, "a");
    for (;;) {
        scoped_free char *words = version_words(++version);
        rig->order.address.name = "a";
        if (rig_save(rig, words).err.kind || write(fd, &version, sizeof version) < 0)
            _exit(1);
        rig->order.address.name = "passing";
        rig_save(rig, "0 9999");
        rig_remove(rig);
    }
}

/* The first kills come before each change to the disk in turn; the rest at seeded moments. */
static void a_kill_at_any_point_leaves_one_whole_save_and_nothing_else(void **state)
{
    struct rig *rig = *state;
    scoped_free char *first = version_words(0);
    unsigned seed = 13;
    int version = 0, told[2], status;

    assert_saves(rig, first);
    for (int round = 0; round < 90; round++) {
        bool is_timed = round >= 40;

        rig_close(rig);
        assert_int_equal(pipe(told), 0);
        pid_t child = fork();
        if (!child) {
            kills = true;
            calls_left = is_timed ? 10000 : round;
            versions_save(rig, version, told[1]);
        }
        close(told[1]);
        if (is_timed) {
            usleep((unsigned)rand_r(&seed) % 40000);
            kill(child, SIGKILL);
        }
        waitpid(child, &status, 0);
        assert_int_equal(status, SIGKILL);
        while (read(told[0], &version, sizeof version) > 0)
            continue;
        close(told[0]);

        rig_open(rig, "a");
        scoped_free char *acknowledged = version_words(version), *next = version_words(version + 1);
        if (!rig_holds(rig, acknowledged)) {
            assert_true(rig_holds(rig, next));
            version++;
        }
        assert_uses(rig, 305);
        assert_tidy(rig);
    }
    assert_true(version > 20);
}

static void the_sweep_takes_what_is_not_spared_but_only_of_its_own_instance(void **state)
{
    struct rig *rig = *state;

    assert_saves(rig, "1 2");
    rig->order.address.name = "b";
    assert_saves(rig, "2 3");
    rig->order.address.tenant = "globex";
    assert_saves(rig, "4");
    rig->order.address.tenant = "acme";
    rig->options.instance = "two";
    rig_open(rig, "");
    rig->options.instance = "one";
    rig_open(rig, "b");
    assert_true(rig_holds(rig, "2 3"));
    assert_uses(rig, 200);
    assert_int_equal(rig_shell(rig, "ls checkpoints/one | wc -l"), 1);
    assert_tidy(rig);
}

static void damage_is_named_and_the_next_save_mends_it(void **state)
{
    static const struct {
        const char *command, *problem;
    } damages[] = {
        {FLIP("$L/*.pack", 150000), ".pack is not as it was written"},
        {"truncate -s -1 $L/*.pack", ".pack is cut short"},
        {"rm $L/*.pack", ".pack is missing"},
        {FLIP("$L/a.manifest", 8), "a.manifest is not as it was written"},
        {FLIP("$L/a.manifest", 14), "a.manifest is not as it was written"},
        {FLIP("$L/a.manifest", 80), "a.manifest is not as it was written"},
        {FLIP("$L/a.manifest", 170), "a.manifest is not as it was written"},
        {"truncate -s -1 $L/a.manifest", "a.manifest is cut short"},
        {"truncate -s 0 $L/a.manifest", "a.manifest is cut short"},
    };
    struct rig *rig = *state;

    rig->order.base = "a";
    for (size_t i = 0; i < COUNT_OF(damages); i++) {
        assert_saves(rig, "1 2");
        rig_shell(rig, damages[i].command);
        rig_open(rig, "a");
        assert_fails(rig_read_failure(rig), ERR_CONFLICT, damages[i].problem);
        assert_string_equal(rig_save(rig, "1 2").base_id, "");
        assert_true(rig_holds(rig, "1 2"));
        assert_uses(rig, 200);
        rig_remove(rig);
    }
}

static void damage_deep_in_a_large_save_is_found_by_a_later_one(void **state)
{
    struct rig *rig = *state;
    char all[512] = "", same[512] = "";

    for (int i = 0; i < 40; i++) {
        sprintf(all + strlen(all), " %d:1048576", i);
        sprintf(same + strlen(same), " @%d", i);
    }
    assert_saves(rig, all);
    rig_shell(rig, FLIP("$L/*.pack", 41000000));
    rig->order.base = "a";
    assert_saves(rig, same);
    assert_saves(rig, same);
    assert_string_equal(rig_save(rig, all).base_id, "");
    assert_true(rig_holds(rig, all));
}

static void a_damaged_manifest_keeps_its_pieces_but_not_later_ones(void **state)
{
    struct rig *rig = *state;

    assert_saves(rig, "1 2");
    rig_shell(rig, "cp $L/a.manifest backup; truncate -s 50 $L/a.manifest; sleep 1.1");
    rig->order.address.name = "b";
    assert_saves(rig, "3");
    assert_saves(rig, "4");
    assert_uses(rig, 300);
    rig_shell(rig, "mv backup $L/a.manifest");
    rig->order.address.name = "a";
    assert_true(rig_holds(rig, "1 2"));
}

static void a_save_opens_at_no_other_address(void **state)
{
    static const struct checkpoint_address others[] = {
        {"acme", "line", "b", NULL}, {"acme", "other", "a", NULL}, {"globex", "line", "a", NULL}};
    struct rig *rig = *state;

    assert_saves(rig, "1");
    rig_shell(rig, "cp $L/a.manifest $L/b.manifest; cp -r $L $L/../other; "
                   "cp -r $L/.. checkpoints/one/globex");
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        rig->order.address = others[i];
        assert_fails(rig_read_failure(rig), ERR_CONFLICT, "belongs elsewhere");
    }
}

static void a_missing_or_different_key_is_named_and_costs_no_data(void **state)
{
    struct rig *rig = *state;
    scoped_free char *moved = xasprintf("%s/moved.key", rig->folder);

    assert_saves(rig, "1 2");
    rig_shell(rig, "mv storage.key moved.key; touch $L/untidy");
    for (int is_different = 0; is_different < 2; is_different++) {
        const char *problem = is_different ? "another storage key" : "key that is missing";
        rig_open(rig, "a");
        assert_fails(rig_read_failure(rig), ERR_CONFLICT, problem);
        assert_fails(rig_save(rig, "3").err, ERR_CONFLICT, problem);
        rig->order.address.lineage = "other";
        assert_fails(rig_save(rig, "3").err, ERR_CONFLICT, problem);
        rig->order.address.lineage = "line";
        if (!is_different)
            rig_shell(rig, "test ! -e storage.key; seq 100 >storage.key; touch $L/untidy");
    }
    rig->options.key_file = moved;
    rig_open(rig, "a");
    assert_true(rig_holds(rig, "1 2"));

    rig->options.key_file = NULL;
    rig_open(rig, "a");
    rig_remove(rig);
    assert_saves(rig, "3");
    assert_true(rig_holds(rig, "3"));
}

static void a_named_key_must_exist_and_be_long_enough(void **state)
{
    struct rig *rig = *state;
    scoped_free char *file = xasprintf("%s/my.key", rig->folder);
    struct error err;

    rig->options.key_file = file;
    assert_null(vault_open(rig->base, &rig->options, &err));
    assert_contains(err.text, "my.key: No such file");
    rig_shell(rig, "echo short >my.key");
    assert_null(vault_open(rig->base, &rig->options, &err));
    assert_contains(err.text, "fewer than 32 bytes");
}

static void a_newer_format_is_named_and_left_alone(void **state)
{
    struct rig *rig = *state;
    scoped_free char *path = xasprintf("%s/checkpoints/one/acme/line/a.manifest", rig->folder);
    unsigned char preamble[40] = "paddock\0\2";

    assert_saves(rig, "1 2");
    crypto_generichash(preamble + 24, 16, preamble, 24, NULL, 0);
    scoped_fd fd = open(path, O_WRONLY);
    assert_int_equal(write(fd, preamble, sizeof preamble), sizeof preamble);
    rig_open(rig, "a");
    assert_fails(rig_read_failure(rig), ERR_CONFLICT, "a.manifest has format 2");
    assert_fails(rig_save(rig, "3").err, ERR_CONFLICT, "upgrade");
    assert_uses(rig, 200);
}

static void a_read_outlasts_replacement_and_removal(void **state)
{
    struct rig *rig = *state;
    const char *words = "1:1048576 2:1048576 3:1048576 4:1048576";
    struct outcome slow;
    bool is_removed = false;

    assert_saves(rig, words);
    struct checkpoint_reader *reader = rig_read(rig, &slow);
    slow.is_paused = true;
    rig_wait(rig, &slow.is_ready);
    assert_saves(rig, "5");
    checkpoint_remove(rig->vault, &rig->order.address, flag_raise, &is_removed);
    assert_saves(rig, "6");
    assert_false(is_removed);
    assert_int_equal(evbuffer_get_length(slow.stream), MIB + 5);

    slow.is_paused = false;
    checkpoint_reader_resume(reader);
    rig_wait(rig, &is_removed);
    assert_true(outcome_holds(&slow, words));
    assert_true(rig_holds(rig, "6"));
    assert_uses(rig, 100);
    assert_tidy(rig);
}

static void a_write_outlasts_its_base_and_holds_up_no_read(void **state)
{
    struct rig *rig = *state;
    struct outcome outcome;
    bool is_removed = false;

    assert_saves(rig, "1 2");
    rig->order.address.name = "b";
    rig->order.base = "a";
    struct checkpoint_writer *writer = rig_write(rig, &outcome);
    rig->order.address.name = "a";
    assert_true(rig_holds(rig, "1 2"));
    checkpoint_remove(rig->vault, &rig->order.address, flag_raise, &is_removed);
    writer_add_words(writer, "@1");
    checkpoint_writer_commit(writer);
    rig_wait(rig, &is_removed);
    rig->order.address.name = "b";
    assert_true(rig_holds(rig, "2"));
    assert_uses(rig, 100);
}

static void large_writes_do_not_starve_a_read(void **state)
{
    struct rig *rig = *state;
    struct outcome outcomes[6];

    assert_saves(rig, "1");
    rig_close(rig);
    rig->base = event_base_new();
    rig->vault = vault_open(rig->base, &rig->options, &outcomes[0].err);
    vault_spare(rig->vault, &rig->order.address);
    for (size_t i = 0; i < COUNT_OF(outcomes); i++) {
        rig->order.address.lineage = (char[]){(char)('a' + i), 0};
        struct checkpoint_writer *writer = rig_write(rig, &outcomes[i]);
        for (int j = 0; j < 16; j++)
            writer_add_words(writer, "w x");
        checkpoint_writer_commit(writer);
    }
    vault_sweep(rig->vault);
    rig->order.address.lineage = "line";
    assert_true(rig_holds(rig, "1"));
    for (size_t i = 0; i < COUNT_OF(outcomes); i++)
        assert_false(outcomes[i].is_done);
    for (size_t i = 0; i < COUNT_OF(outcomes); i++)
        rig_wait(rig, &outcomes[i].is_done);
}

static void a_cancel_is_silent_and_keeps_the_order(void **state)
{
    struct rig *rig = *state;
    struct outcome abandoned, committed, unopened, paused;
    struct checkpoint_writer *writer = rig_write(rig, &committed);

    writer_add_words(writer, "1 y z");
    checkpoint_writer_commit(writer);
    checkpoint_writer_cancel(writer);
    assert_true(rig_holds(rig, "1 y z"));

    writer = rig_write(rig, &abandoned);
    writer_add_words(writer, "2 3");
    while (abandoned.consumed < 200 * KIB)
        event_base_loop(rig->base, EVLOOP_ONCE);
    checkpoint_writer_cancel(writer);
    checkpoint_reader_cancel(rig_read(rig, &unopened));
    struct checkpoint_reader *reader = rig_read(rig, &paused);
    paused.is_paused = true;
    rig_wait(rig, &paused.is_ready);
    assert_true(rig_holds(rig, "1 y z"));
    assert_uses(rig, 100);
    assert_tidy(rig);

    bool is_removed = false;
    checkpoint_reader_cancel(reader);
    checkpoint_remove(rig->vault, &rig->order.address, flag_raise, &is_removed);
    rig_close(rig);
    assert_true(is_removed);
    assert_false(committed.is_ready || abandoned.is_done || unopened.is_ready || paused.is_done);
    evbuffer_free(unopened.stream);
    evbuffer_free(paused.stream);
}

int main(void)
{
#define rigged(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)
    const struct CMUnitTest tests[] = {
        rigged(what_is_written_is_read_back_after_a_restart),
        rigged(nothing_is_made_until_the_first_save_and_then_nothing_is_legible),
        rigged(pieces_are_shared_within_a_lineage_and_freed_with_their_last_user),
        rigged(a_removed_piece_is_wiped_even_if_it_frees_no_block),
        rigged(one_changed_piece_of_a_thousand_costs_under_a_hundredth),
        rigged(a_malformed_or_oversized_stream_loses_no_earlier_save),
        rigged(the_tenant_s_limit_is_judged_as_after_the_replacement),
        rigged(two_writes_cannot_both_take_the_last_room),
        rigged(the_floor_stops_writes_but_not_reads_or_removals),
        rigged(a_disk_that_fills_at_any_point_loses_no_earlier_save),
        rigged(a_kill_at_any_point_leaves_one_whole_save_and_nothing_else),
        rigged(the_sweep_takes_what_is_not_spared_but_only_of_its_own_instance),
        rigged(damage_is_named_and_the_next_save_mends_it),
        rigged(damage_deep_in_a_large_save_is_found_by_a_later_one),
        rigged(a_damaged_manifest_keeps_its_pieces_but_not_later_ones),
        rigged(a_save_opens_at_no_other_address),
        rigged(a_missing_or_different_key_is_named_and_costs_no_data),
        rigged(a_named_key_must_exist_and_be_long_enough),
        rigged(a_newer_format_is_named_and_left_alone),
        rigged(a_read_outlasts_replacement_and_removal),
        rigged(a_write_outlasts_its_base_and_holds_up_no_read),
        rigged(large_writes_do_not_starve_a_read),
        rigged(a_cancel_is_silent_and_keeps_the_order),
    };

    log_set_level("error");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
