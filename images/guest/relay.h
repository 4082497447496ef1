/* /opt/paddock/bin/connect: joins its standard input and output to the guest's listener, until
 * either end closes. It is a copy of the guest's program that the sandbox's user cannot read, so
 * Linux closes its memory and descriptors to user code from its first instruction.
 *
 * It copies bytes, and does not hand its descriptors over, because Linux limits the descriptors in
 * flight for each uid. Code in one sandbox could use up that limit for all of them. */
#pragma once

#define RELAY_NAME "connect"

/* The exit status. A failure is explained on standard error. With --announce, so is success, as the
 * line "connected". With --cpu, it only prints the container's CPU time in microseconds. */
int relay_main(int argc, char **argv);
