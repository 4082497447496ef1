#include <errno.h>

#include "cli/command.h"
#include "common/paths.h"
#include "manager/engine/engine.h"

static void option_pass(json_t *words, const struct option_spec *option, const char *value)
{
    json_array_append_new(words, json_sprintf("--%s", option->name));
    json_array_append_new(words, json_string(value));
}

static bool image_build(struct invocation *call, struct error *err)
{
    scoped_free char *script =
        path_shipped("share/paddock/images/build-image", "images/build-image");
    scoped_free char *guest = path_shipped("libexec/paddock-guest", "build/libexec/paddock-guest");
    scoped_json *words = json_array();

    if (!script || !guest)
        return error_set(err, ERR_NOT_FOUND,
                         "this agentctl came without %s; install the whole of Paddock on the "
                         "engine's host, or run scripts/build in a checkout",
                         script ? "libexec/paddock-guest" : "the image's sources");
    if (!default_engine->prepare_image_build(err))
        return false;
    for (const struct option_spec *option = call->command->options; option->name; option++) {
        if (option->kind == OPTION_LIST) {
            const json_t *values = option_list(call, option->name);
            for (size_t i = 0; i < json_array_size(values); i++)
                option_pass(words, option, json_string_value(json_array_get(values, i)));
        } else if (option_text(call, option->name)) {
            option_pass(words, option, option_text(call, option->name));
        }
    }
    scoped_free const char **argv = xcalloc(json_array_size(words) + 4, sizeof *argv);

    argv[0] = script;
    argv[1] = "--guest";
    argv[2] = guest;
    for (size_t i = 0; i < json_array_size(words); i++)
        argv[3 + i] = json_string_value(json_array_get(words, i));
    execv(script, (char *const *)argv);
    return error_set(err, ERR_UNAVAILABLE, "cannot run %s: %s", script, strerror(errno));
}

const struct command image_build_command = {
    .name = "image build",
    .summary = "Build the sandbox image, with a team's own packages if you like",
    .details =
        "Run it on the engine's host. It needs no registry, and reuses what has not changed. "
        "Then name the image in a policy.",
    .example = "agentctl image build --requirements team.txt --tag team/python:1",
    .options = {{"tag", "NAME", "The image's name", OPTION_TEXT, 0},
                {"requirements", "FILE", "Extra packages, in pip's format", OPTION_TEXT, 0},
                {"wheels", "DIR", "Take them from this folder, with no network", OPTION_TEXT, 0},
                {"apt", "NAMES", "Extra Debian packages, parted by commas; repeatable", OPTION_LIST,
                 0},
                {"base", "IMAGE", "A Debian 13 image to start from", OPTION_TEXT, 0},
                {"save", "DIR", "Also write it there, for paddockd --oci-images", OPTION_TEXT, 0}},
    .run = image_build,
};
