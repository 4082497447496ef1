#include "images/snapshot/restore.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "common/wire/base.h"

#define ATTEMPTS_VARIABLE "PADDOCK_RESTORE_ATTEMPTS"

_Noreturn static void fall_back(char **argv, const char *problem)
{
    setenv("PADDOCK_SNAPSHOT_PROBLEM", problem, 1);
    unsetenv(ATTEMPTS_VARIABLE);
    execv(argv[3], argv + 3);
    _exit(127);
}

#ifndef __x86_64__

void restore_main(char **argv)
{
    fall_back(argv, "snapshots need an x86-64 host");
}

int restore_print_cpu_features(void)
{
    fputs("snapshots need an x86-64 host\n", stderr);
    return 1;
}

#else

#include <asm/prctl.h>
#include <cpuid.h>

#ifndef MAP_DROPPABLE
#define MAP_DROPPABLE 0x08
#endif

enum { MOST_REGIONS = 8192, MOST_ATTEMPTS = 4 };

/* The file: a header, the regions, and then the saved pages. layout.py is the other half. */
struct header {
    char magic[8];
    char kernel[136];
    char cpu_features[96];
    uint64_t file_size, region_count;
    uint64_t thread_pointer;
    uint64_t resume_function, resume_argument;
    uint64_t heap_start, heap_end, stack_top;
};

enum region_kind {
    REGION_SAVED,
    REGION_ZERO,
    REGION_WIPED_ON_FORK, /* these two hold random state, which no two copies may share */
    REGION_DROPPABLE,
    REGION_KERNEL, /* the vDSO and its data: ours is moved to where the saved libc expects it */
};

struct region {
    uint64_t start, size, offset;
    uint32_t protection, kind;
    char name[16];
};

static struct header header;
static struct region regions[MOST_REGIONS];
static char own_maps[8192];

static void *address(uint64_t value)
{
    return (void *)(uintptr_t)value;
}

struct cpuid {
    unsigned eax, ebx, ecx, edx;
};

/* All zero for a leaf above `highest`, which would otherwise answer as some other leaf. */
static struct cpuid cpuid_ask(unsigned leaf, unsigned subleaf, unsigned highest)
{
    struct cpuid answer = {0};

    if (leaf <= highest)
        __cpuid_count(leaf, subleaf, answer.eax, answer.ebx, answer.ecx, answer.edx);
    return answer;
}

/* Libraries choose their code by these as they are imported, so on another CPU a copy could die of
 * SIGILL. They are the feature bits, the registers that the kernel enables, and their saved size.
 */
static void cpu_features_describe(char text[sizeof header.cpu_features])
{
    unsigned highest = __get_cpuid_max(0, NULL), enabled_registers = 0;
    struct cpuid basic = cpuid_ask(1, 0, highest), newer = cpuid_ask(7, 0, highest);
    struct cpuid extended = cpuid_ask(0x80000001, 0, UINT32_MAX); /* every x86-64 has it */

    if (basic.ecx & bit_OSXSAVE)
        __asm__("xgetbv" : "=a"(enabled_registers) : "c"(0) : "edx");
    snprintf(text, sizeof header.cpu_features, "%x %x %x %x %x %x %x %x %x %x", basic.ecx,
             basic.edx, newer.ebx, newer.ecx, newer.edx, cpuid_ask(7, 1, highest).eax, extended.ecx,
             extended.edx, enabled_registers, cpuid_ask(0xD, 0, highest).ebx);
}

int restore_print_cpu_features(void)
{
    char features[sizeof header.cpu_features];

    cpu_features_describe(features);
    return fputs(features, stdout) < 0;
}

static const char *snapshot_read(int fd)
{
    char kernel[sizeof header.kernel], features[sizeof header.cpu_features];
    struct utsname system;
    struct stat status;

    if (fd < 0 || fstat(fd, &status) != 0)
        return "its file is missing";
    if (read(fd, &header, sizeof header) != sizeof header ||
        memcmp(header.magic, "PDKSNAP2", sizeof header.magic) != 0 ||
        header.file_size != (uint64_t)status.st_size || header.region_count > MOST_REGIONS)
        return "its file is damaged";
    ssize_t size = (ssize_t)(header.region_count * sizeof *regions);
    if (read(fd, regions, (size_t)size) != size)
        return "its file is damaged";
    uname(&system);
    snprintf(kernel, sizeof kernel, "%s %s", system.release, system.version);
    if (strncmp(kernel, header.kernel, sizeof kernel) != 0)
        return "it was made under another kernel";
    cpu_features_describe(features);
    if (strncmp(features, header.cpu_features, sizeof features) != 0)
        return "it was made on a CPU with other features";
    return NULL;
}

static bool region_map(const struct region *region, int fd)
{
    int sharing = region->kind == REGION_DROPPABLE ? MAP_DROPPABLE : MAP_PRIVATE;
    bool saved = region->kind == REGION_SAVED;
    void *start = address(region->start);

    /* A kernel region gets a placeholder, which proves that its place is free. */
    if (mmap(start, region->size, (int)region->protection,
             sharing | MAP_FIXED_NOREPLACE | MAP_NORESERVE | (saved ? 0 : MAP_ANONYMOUS),
             saved ? fd : -1, (off_t)region->offset) != start)
        return false;
    return region->kind != REGION_WIPED_ON_FORK ||
           madvise(start, region->size, MADV_WIPEONFORK) == 0;
}

static bool kernel_region_move(const struct region *region)
{
    const char *line = strstr(own_maps, region->name);
    char *rest;

    if (!line)
        return false;
    while (line > own_maps && line[-1] != '\n')
        line--;
    uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, NULL, 16);
    return end - start == region->size &&
           mremap(address(start), region->size, region->size, MREMAP_MAYMOVE | MREMAP_FIXED,
                  address(region->start)) != MAP_FAILED;
}

static uint64_t strings_end(char **strings)
{
    while (strings[1])
        strings++;
    return (uintptr_t)*strings + strlen(*strings) + 1;
}

/* The saved malloc goes on growing its heap with brk(). /proc then shows the fallback's command
 * line, and this process's own environment, from which the interpreter renews its own. */
static bool heap_adopt(char **argv)
{
    extern char etext[];
    struct prctl_mm_map map = {.start_code = (uintptr_t)restore_main,
                               .end_code = (uintptr_t)etext,
                               .start_data = header.heap_start,
                               .end_data = header.heap_start,
                               .start_brk = header.heap_start,
                               .brk = header.heap_end,
                               .start_stack = header.stack_top - 1,
                               .arg_start = (uintptr_t)argv[3],
                               .arg_end = strings_end(argv),
                               .env_start = (uintptr_t)environ[0],
                               .env_end = strings_end(environ),
                               .exe_fd = (uint32_t)-1};

    return prctl(PR_SET_MM, PR_SET_MM_MAP, &map, sizeof map, 0) == 0;
}

/* Addresses are drawn afresh for each program, so a collision rarely happens twice. */
_Noreturn static void try_again(char **argv)
{
    const char *earlier = getenv(ATTEMPTS_VARIABLE);
    char attempts[MOST_ATTEMPTS + 1];

    if (snprintf(attempts, sizeof attempts, "%s.", earlier ? earlier : "") < MOST_ATTEMPTS &&
        setenv(ATTEMPTS_VARIABLE, attempts, 1) == 0)
        execv(argv[0], argv);
    fall_back(argv, "its addresses are taken");
}

/* After the first instruction our own thread-local storage is gone, so no C may follow. */
_Noreturn static void resume(void)
{
    __asm__ volatile("syscall; mov %%rdx, %%rdi; jmp *%%rbx"
                     :
                     : "a"(SYS_arch_prctl), "D"(ARCH_SET_FS), "S"(header.thread_pointer),
                       "d"(header.resume_argument), "b"(header.resume_function)
                     : "rcx", "r11", "memory");
    __builtin_unreachable();
}

void restore_main(char **argv)
{
    int fd = open(argv[2], O_RDONLY | O_CLOEXEC),
        maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    const char *problem = snapshot_read(fd);

    if (problem)
        fall_back(argv, problem);
    if (!environ[0] || read(maps, own_maps, sizeof own_maps - 1) <= 0)
        fall_back(argv, "/proc cannot be read");
    for (uint64_t i = 0; i < header.region_count; i++) {
        if (region_map(&regions[i], fd))
            continue;
        if (errno == EEXIST)
            try_again(argv);
        fall_back(argv, "its memory cannot be mapped");
    }
    for (uint64_t i = 0; i < header.region_count; i++) {
        if (regions[i].kind == REGION_KERNEL && !kernel_region_move(&regions[i]))
            fall_back(argv, "this kernel does not let a process move its vDSO");
    }
    if (!heap_adopt(argv))
        fall_back(argv, "this kernel lacks PR_SET_MM_MAP (CONFIG_CHECKPOINT_RESTORE)");
    prctl(PR_SET_NAME, "python");
    close(fd);
    close(maps);
    resume();
}

#endif
