#include "images/guest/script.h"

#include <stdio.h>
#include <sys/mman.h>

#include "common/wire/base.h"

enum { LONGEST_ARGUMENT = 128 * 1024 - 1 };

bool argument_is_too_long(const char *argument)
{
    return strlen(argument) > LONGEST_ARGUMENT;
}

static bool is_shell(const char *program)
{
    const char *slash = strrchr(program, '/'), *name = slash ? slash + 1 : program;

    return equal(name, "bash") || equal(name, "sh") || equal(name, "dash");
}

/* As in "-c" and "-lc". */
static bool announces_script(const char *option)
{
    return option[0] == '-' && option[1] != '-' && strchr(option, 'c');
}

int script_move_to_descriptor(const char **argv)
{
    const char **script = argv + 1;

    while (*script && !announces_script(script[-1]))
        script++;
    if (!is_shell(argv[0]) || !*script || !argument_is_too_long(*script))
        return -1;

    int fd = memfd_create("script", MFD_CLOEXEC);
    if (dprintf(fd, "%s", *script) < 0 || lseek(fd, 0, SEEK_SET) != 0)
        fd_release(&fd);
    else /* eval keeps $0, the arguments and standard input as "-c" has them */
        *script = "eval \"exec 3<&-; $(/bin/cat <&3)\"";
    return fd;
}
