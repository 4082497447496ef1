/* Turns this process into a saved Python interpreter, by mapping the saved memory copy-on-write.
 * paddock_snapshot/, beside this, writes the file, and does the rest once it is running again.
 * docs/snapshot.md explains the method. It needs no privilege.
 *
 * It is part of the guest's program, whose pages a new container has already read. */
#pragma once

#define RESTORE_FLAG "--restore"
#define CPU_FEATURES_FLAG "--cpu-features"

/* `argv` is {program, RESTORE_FLAG, snapshot, fallback...}. On any doubt it runs the fallback
 * command in its place, with the reason in PADDOCK_SNAPSHOT_PROBLEM. */
_Noreturn void restore_main(char **argv);

/* Prints this CPU's features as the snapshot's header records them, and returns an exit status. */
int restore_print_cpu_features(void);
