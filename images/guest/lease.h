/* The lease's deadlines, which end the container if the daemon never does. */
#pragma once

void lease_start(void);
