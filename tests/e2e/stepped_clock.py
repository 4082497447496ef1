"""A clock that a test can step, for one daemon alone."""

import subprocess

# The step, in seconds, is the size of a file.
SOURCE = """
#include <sys/syscall.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec *now) {
    struct stat step;
    long result = syscall(SYS_clock_gettime, clock, now);
    if (clock == STEPPED && syscall(SYS_newfstatat, -1, STEP, &step, 0) == 0)
        now->tv_sec += SIGN * step.st_size;
    return result;
}
"""


class SteppedClock:
    """Give `env` to the daemon."""

    def __init__(self, folder, clock, sign=1):
        self.file, library = folder / "step", folder / "clock.so"
        settings = [f'-DSTEP="{self.file}"', f"-DSTEPPED={clock}", f"-DSIGN={sign}"]
        compiler = ["cc", "-shared", "-fPIC", *settings, "-xc", "-", "-o", library]
        subprocess.run(compiler, input=SOURCE, text=True, check=True)
        self.env = {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}

    def step(self, seconds):
        self.file.write_bytes(bytes(seconds))
