#include "manager/sandbox/reply_start.h"

static bool is_language_name(const json_t *name, size_t size)
{
    size_t length = json_string_length(name);

    return length > 0 && length < size &&
           strspn(json_string_value(name), "abcdefghijklmnopqrstuvwxyz0123456789-_") == length;
}

bool reply_read_languages(const json_t *list, struct languages *languages, struct error *err)
{
    const size_t most = COUNT_OF(languages->names), name_size = sizeof *languages->names;

    if (!list) {
        *languages = (struct languages){2, {"python", "bash"}};
        return true;
    }
    if (json_array_size(list) == 0 || json_array_size(list) > most)
        return error_set(err, ERR_UNAVAILABLE,
                         "its image must have from 1 to %zu kernels; correct the image and build "
                         "it again",
                         most);
    *languages = (struct languages){.count = json_array_size(list)};
    for (size_t i = 0; i < languages->count; i++) {
        const json_t *name = json_array_get(list, i);
        if (!is_language_name(name, name_size))
            return error_set(err, ERR_UNAVAILABLE,
                             "a kernel's name must be 1 to %zu lower-case letters, digits, - or _; "
                             "rename its folder in the image and build it again",
                             name_size - 1);
        copy_text(languages->names[i], name_size, json_string_value(name));
    }
    return true;
}

json_t *languages_describe(const struct languages *languages)
{
    json_t *names = json_array();

    for (size_t i = 0; i < languages->count; i++)
        json_array_append_new(names, json_string(languages->names[i]));
    return names;
}

static void problem_copy(char problem[PROBLEM_SIZE], const json_t *kernel, const char *key)
{
    copy_text(problem, PROBLEM_SIZE, json_get_text(kernel, key, ""));
    utf8_mask_invalid(problem, strlen(problem));
}

bool reply_read_start(const json_t *reply, struct sandbox_baseline *baseline, struct error *err)
{
    const json_t *kernel = json_object_get(json_object_get(reply, "context"), "kernel");

    baseline->memory_bytes = MIN(MAX(json_get_integer(reply, "memory_bytes", 0), MIB), 64 * GIB);
    baseline->cpu_us = MAX(json_get_integer(reply, "cpu_us", 0), 0);
    baseline->measures_disk = json_get_flag(reply, "measures_disk");
    baseline->lacks_loopback = json_get_flag(reply, "lacks_loopback");
    problem_copy(baseline->problem, kernel, "problem");
    problem_copy(baseline->snapshot_problem, kernel, "snapshot_problem");
    return reply_read_languages(json_object_get(reply, "languages"), &baseline->languages, err);
}
