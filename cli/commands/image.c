#include <errno.h>

#include "cli/command.h"
#include "common/paths.h"
#include "manager/engine/engine.h"

static bool image_build(struct invocation *call, struct error *err)
{
    scoped_free char *script =
        path_shipped("share/paddock/images/build-image", "images/build-image");
    scoped_free char *guest = path_shipped("libexec/paddock-guest", "build/libexec/paddock-guest");
    scoped_json *words = json_array();
    const char *argv[2 * MAX_OPTIONS] = {script, "--guest", guest};
    size_t count = 3;

    if (!script || !guest)
        return error_set(err, ERR_NOT_FOUND,
                         "this agentctl came without %s; install the whole of Paddock on the "
                         "engine's host, or run scripts/build in a checkout",
                         script ? "libexec/paddock-guest" : "the image's sources");
    if (!engine_chosen()->prepare_image_build(err))
        return false;
    for (const struct option_spec *option = call->command->options; option->name; option++) {
        if (!option_text(call, option->name))
            continue;
        json_t *flag = json_sprintf("--%s", option->name);
        json_array_append_new(words, flag);
        argv[count++] = json_string_value(flag);
        argv[count++] = option_text(call, option->name);
    }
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
                {"base", "IMAGE", "A Debian 13 image to start from", OPTION_TEXT, 0}},
    .run = image_build,
};
