#include "images/guest/language.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

#include "images/guest/terms.h"

#define KERNELS "/opt/paddock/kernels"
#define SNAPSHOT_VARIABLE "PADDOCK_SNAPSHOT"
#define SNAPSHOT_FOLDER_VARIABLE "PADDOCK_SNAPSHOT_FOLDER"

enum { MANIFEST_VERSION = 1, MOST_PACKAGES = 4096 };

static struct language *languages;
static size_t language_count;
static const struct language *default_language;

static bool is_list_of_text(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!json_is_string(json_array_get(list, i)))
            return false;
    }
    return json_is_array(list);
}

static bool are_runners(json_t *programs)
{
    const char *name;
    const json_t *runner;

    json_object_foreach(programs, name, runner) {
        const json_t *command = json_object_get(runner, "command");
        size_t field_count = json_is_object(json_object_get(runner, "fork_server")) ? 3 : 2;
        if (!is_list_of_text(command) || json_array_size(command) == 0 ||
            !*json_get_text(runner, "file", "") || json_object_size(runner) != field_count)
            return false;
    }
    return json_is_object(programs);
}

/* NULL if there is none. Otherwise it is a literal, or lies in `error`. */
static const char *manifest_problem(json_t *manifest, json_error_t *error)
{
    const json_t *command = json_object_get(manifest, "command");
    const json_t *read_at_start = json_object_get(manifest, "read_at_start");
    json_t *programs = json_object_get(manifest, "programs");

    if (!manifest)
        return error->text;
    if (json_get_integer(manifest, "version", 0) != MANIFEST_VERSION)
        return "its \"version\" must be 1";
    if (!is_list_of_text(command) || json_array_size(command) == 0)
        return "its \"command\" must be a list of strings";
    if (read_at_start && !is_list_of_text(read_at_start))
        return "its \"read_at_start\" must be a list of strings";
    if (programs && !are_runners(programs))
        return "each of its \"programs\" must have just a \"file\" and a \"command\", and perhaps "
               "a \"fork_server\"";
    if (json_unpack_ex(
            manifest, error, JSON_VALIDATE_ONLY,
            "{s:i,s:o,s?o,s?o,s?b,s?b,s?b,s?b,s?{s:s,s:s!},s:{s:s,s:s,s:s,s:s,s:s,s:s,s:s!}!}",
            "version", "command", "programs", "read_at_start", "default", "snapshot", "carried",
            "shell", "packages", "image", "user", "wording", "title", "timeout", "out_of_memory",
            "cancelled", "crashed", "state", "memory_advice") != 0)
        return error->text;
    return NULL;
}

static bool language_load(struct language *language, const char *name)
{
    scoped_free char *path = xasprintf(KERNELS "/%s/kernel.json", name);
    json_error_t error;
    scoped_json *manifest = json_load_file(path, JSON_REJECT_DUPLICATES, &error);
    const char *problem = manifest_problem(manifest, &error);
    bool is_default = json_get_flag(manifest, "default");

    if (!problem && is_default && default_language)
        problem = "another language is the default already";
    if (problem) {
        fprintf(stderr, "%s is unusable: %s; correct it and rebuild the image\n", path, problem);
        return false;
    }
    *language =
        (struct language){.name = xstrdup(name),
                          .command = json_incref(json_object_get(manifest, "command")),
                          .read_at_start = json_incref(json_object_get(manifest, "read_at_start")),
                          .packages = json_incref(json_object_get(manifest, "packages")),
                          .programs = json_incref(json_object_get(manifest, "programs")),
                          .wording = json_incref(json_object_get(manifest, "wording")),
                          .has_snapshot = json_get_flag(manifest, "snapshot"),
                          .is_carried = json_get_flag(manifest, "carried"),
                          .has_shell = json_get_flag(manifest, "shell")};
    if (is_default)
        default_language = language;
    return true;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

bool languages_load(void)
{
    scoped_free struct dirent **folders = NULL;
    int count = scandir(KERNELS, &folders, is_visible, alphasort);
    bool are_usable = true;

    language_count = (size_t)MAX(count, 0);
    languages = xcalloc(language_count + 1, sizeof *languages);
    for (size_t i = 0; i < language_count; i++) {
        are_usable = are_usable && language_load(&languages[i], folders[i]->d_name);
        free(folders[i]);
    }
    if (are_usable && !default_language)
        fputs(KERNELS " has no default language; rebuild with `agentctl image build`\n", stderr);
    return are_usable && default_language;
}

const struct language *language_default(void)
{
    return default_language;
}

const struct language *language_find(const char *name)
{
    for (size_t i = 0; i < language_count; i++) {
        if (equal(languages[i].name, name))
            return &languages[i];
    }
    return NULL;
}

json_t *languages_describe(void)
{
    json_t *names = json_pack("[s]", default_language->name);

    for (size_t i = 0; i < language_count; i++) {
        if (&languages[i] != default_language)
            json_array_append_new(names, json_string(languages[i].name));
    }
    return names;
}

const json_t *runner_find(const char *name)
{
    const json_t *runner = NULL;

    for (size_t i = 0; !runner && i < language_count; i++)
        runner = json_object_get(languages[i].programs, name);
    return runner;
}

json_t *runners_describe(void)
{
    json_t *names = json_array();
    const char *name;
    const json_t *runner;

    for (size_t i = 0; i < language_count; i++) {
        json_object_foreach(languages[i].programs, name, runner)
            json_array_append_new(names, json_string(name));
    }
    return names;
}

static bool is_read_at_start(const struct language *language, const char *variable)
{
    for (size_t i = 0; i < json_array_size(language->read_at_start); i++) {
        if (starts_with(variable, json_string_value(json_array_get(language->read_at_start, i))))
            return true;
    }
    return false;
}

bool language_needs_session_environment(const struct language *language)
{
    const char *name;
    const json_t *value;

    json_object_foreach(json_object_get(lease_terms(), "env"), name, value) {
        if (is_read_at_start(language, name) && !equal(json_string_value(value), getenv(name)))
            return true;
    }
    return false;
}

bool language_has_replaced_packages(const struct language *language)
{
    DIR *own = opendir(json_get_text(language->packages, "user", ""));
    bool is_found = false;

    if (!own)
        return false;
    scoped_fd image = open(json_get_text(language->packages, "image", ""), O_PATH | O_CLOEXEC);
    for (int i = 0; !is_found && i < MOST_PACKAGES; i++) {
        const struct dirent *entry = readdir(own);
        if (!entry)
            break;
        is_found = is_visible(entry) && !equal(entry->d_name, "__pycache__") &&
                   faccessat(image, entry->d_name, F_OK, 0) == 0;
    }
    closedir(own);
    return is_found;
}

bool language_needs_own_start(const struct language *language)
{
    return language_needs_session_environment(language) || language_has_replaced_packages(language);
}

bool languages_await_snapshot(void)
{
    return getenv(SNAPSHOT_FOLDER_VARIABLE) != NULL;
}

bool languages_choose_snapshot(const json_t *choice)
{
    const char *name = json_string_value(choice);

    if (name && *name && !strchr(name, '/') && !equal(name, ".") && !equal(name, "..")) {
        scoped_free char *path = xasprintf("%s/%s", getenv(SNAPSHOT_FOLDER_VARIABLE), name);
        setenv(SNAPSHOT_VARIABLE, path, 1);
    } else if (choice && !json_is_null(choice)) {
        return false;
    }
    unsetenv(SNAPSHOT_FOLDER_VARIABLE);
    return true;
}

const char *language_snapshot(const struct language *language)
{
    bool is_usable = language->has_snapshot && !language_needs_own_start(language);

    return is_usable ? getenv(SNAPSHOT_VARIABLE) : NULL;
}

bool language_give_up_snapshot(const struct language *language)
{
    if (!language_snapshot(language))
        return false;
    unsetenv(SNAPSHOT_VARIABLE);
    setenv("PADDOCK_SNAPSHOT_PROBLEM", "a restored kernel died as it started", 1);
    return true;
}
