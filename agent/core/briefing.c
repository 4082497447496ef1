#include "agent/core/briefing.h"

#include <time.h>

#include "clients/c/arena_text.h"
#include "common/units.h"

enum { MAX_FILES = 40, MAX_DATASETS = 8, MAX_DATASET_LISTING = 2048 };

static void add_data_folder(struct text *text, const char *root)
{
    scoped_data_files files = {0};

    if (!root) {
        text_add(text, "The user has no data folder.\n");
        return;
    }
    bool is_whole = data_glance(root, &files);
    text_add(text, files.count > 0 ? "The user's data folder, newest first:\n"
                   : is_whole      ? "The user's data folder is empty.\n"
                                   : "");
    for (size_t i = 0; i < MIN(files.count, MAX_FILES); i++)
        text_format(text, "/%s (%s)\n", files.items[i].name, size_text(files.items[i].size).text);
    if (!is_whole)
        text_add(text, "[Not all of the data folder is listed; use glob_search]\n");
    else if (files.count > MAX_FILES)
        text_format(text, "[and %zu more; use glob_search]\n", files.count - MAX_FILES);
}

/* An older image or daemon lists no folder. The system prompt names every dataset anyway. */
static void add_datasets(struct text *text, struct remote_session *session)
{
    struct strings datasets = session->facts->datasets;

    for (size_t i = 0; i < MIN(datasets.count, MAX_DATASETS); i++) {
        struct error unlisted;
        scoped_json *folder = remote_get(session, "descriptions", datasets.items[i], &unlisted);
        const char *listing = json_get_text(folder, "text", "");

        text_add(text, *listing ? "Mounted in the sandbox, " : "");
        text_add_abridged(text, listing, strlen(listing), MAX_DATASET_LISTING);
        text_end_line(text);
    }
}

void briefing_add(struct step *question, struct thread *thread, struct workspace *workspace)
{
    struct step told = thread_briefing(thread, thread->step_count);
    scoped_text listing = {0};
    time_t now = time(NULL);
    char today[64];

    strftime(today, sizeof today, "%A, %Y-%m-%d", localtime(&now));
    add_data_folder(&listing, thread->data_folder);
    add_datasets(&listing, &workspace->session);
    text_cut(&listing, listing.length - 1); /* its last line break */

    const char *kept = arena_text(&thread->arena, listing.bytes);
    question->today = equal(told.today, today) ? NULL : arena_text(&thread->arena, today);
    question->listing = equal(told.listing, kept) ? NULL : kept;
}
