#include "manager/session/checkpoints.h"

#include "common/units.h"
#include "manager/session/arrival.h"
#include "manager/session/paging.h"

struct creation {
    struct sessions *sessions;
    struct caller caller;
    struct checkpoint *checkpoint;
    checkpoint_done_fn *done;
    void *arg;
};

static struct checkpoint_info info_of(const struct checkpoint *checkpoint)
{
    return (struct checkpoint_info){.id = checkpoint->id,
                                    .session = checkpoint->session,
                                    .tenant = checkpoint->tenant,
                                    .policy = checkpoint->policy,
                                    .user = checkpoint->user,
                                    .name = checkpoint->name,
                                    .size = checkpoint->size,
                                    .created_ms = checkpoint->created_ms,
                                    .expires_ms = checkpoint->used_ms + checkpoint->keep_ms};
}

static void creation_finish(json_t *rows, const struct error *err, void *arg)
{
    scoped_free struct creation *creation = arg;
    struct checkpoint *checkpoint = creation->checkpoint;
    struct checkpoint_address address = checkpoint_address(checkpoint);
    struct checkpoint_info info = info_of(checkpoint);

    checkpoint_audit(creation->sessions, checkpoint, creation->caller.key_id, "checkpoint.create",
                     err ? error_code(err->kind) : "ok");
    if (err) { /* its data may have landed all the same */
        checkpoint_remove(creation->sessions->vault, &address, NULL, NULL);
        checkpoint_free(checkpoint);
    } else {
        catalogue_add(creation->sessions, checkpoint);
    }
    creation->done(err ? NULL : &info, err, creation->arg);
}

static void deposit_done(const struct receipt *receipt, const struct error *err, void *arg)
{
    struct creation *creation = arg;
    struct checkpoint *checkpoint = creation->checkpoint;

    if (err) {
        creation_finish(NULL, err, creation);
        return;
    }
    checkpoint->size = receipt->facts.size;
    checkpoint->created_ms = checkpoint->used_ms = wall_ms();
    catalogue_store(creation->sessions, checkpoint, creation_finish, creation);
}

bool checkpoint_create(struct session *session, const struct caller *caller, const char *name,
                       checkpoint_done_fn *done, void *arg, struct error *err)
{
    if (!session_is_open_to(session, caller, err) || !name_check(name, err))
        return false;
    const struct policy *policy = session_keeping_policy(session, "to make a checkpoint", err);
    if (!policy || !session_may_use_cpu(session, err) || !session_prepare_use(session, caller, err))
        return false;

    struct creation *creation = xcalloc(1, sizeof *creation);
    *creation =
        (struct creation){session->sessions, *caller, checkpoint_new(session, name), done, arg};
    creation->checkpoint->keep_ms = policy->keep_ms;
    deposit_start(session, creation->checkpoint->id, SAVE_REQUESTED, deposit_done, creation);
    return true;
}

bool checkpoint_find(struct sessions *sessions, const struct caller *caller, const char *id_or_name,
                     struct checkpoint_info *found, struct error *err)
{
    const struct checkpoint *checkpoint =
        catalogue_find(sessions, caller, caller_user(caller, NULL), id_or_name, err);

    if (checkpoint)
        *found = info_of(checkpoint);
    return checkpoint != NULL;
}

bool checkpoint_delete(struct sessions *sessions, const struct caller *caller,
                       const char *id_or_name, void (*done)(const struct error *err, void *arg),
                       void *arg, struct error *err)
{
    struct checkpoint *checkpoint =
        catalogue_find(sessions, caller, caller_user(caller, NULL), id_or_name, err);

    if (!checkpoint)
        return false;
    checkpoint_audit(sessions, checkpoint, caller->key_id, "checkpoint.delete", "ok");
    catalogue_remove(sessions, checkpoint, done, arg);
    return true;
}

static bool filter_accepts(const struct checkpoint_filter *filter,
                           const struct checkpoint *checkpoint)
{
    return filter_matches(filter->tenant, checkpoint->tenant) &&
           filter_matches(filter->session, checkpoint->session) &&
           filter_matches(filter->user, checkpoint->user) &&
           (filter_matches(filter->name, checkpoint->name) || equal(filter->name, checkpoint->id));
}

bool checkpoints_list(struct sessions *sessions, const struct caller *caller,
                      const struct checkpoint_filter *filter, const struct page_request *wanted,
                      struct checkpoint_page *page, struct arena *arena, struct error *err)
{
    struct paging paging;

    if (!paging_begin(&paging, wanted, HASH_COUNT(sessions->checkpoints), arena, err))
        return false;
    for (const struct checkpoint *checkpoint = sessions->checkpoints; checkpoint;
         checkpoint = checkpoint->hh.next) {
        if (caller_may_see(caller, checkpoint->tenant, checkpoint->user) &&
            filter_accepts(filter, checkpoint))
            paging_offer(&paging, checkpoint, checkpoint->created_ms, checkpoint->id);
    }
    page->next_cursor = paging_end(&paging);
    page->count = paging.count;
    page->checkpoints = arena_array(arena, page->count, sizeof *page->checkpoints);
    for (size_t i = 0; i < page->count; i++)
        page->checkpoints[i] = info_of(paging.positions[i].item);
    return true;
}
