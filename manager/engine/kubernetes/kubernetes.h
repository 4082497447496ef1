/* The engine that runs each sandbox as a pod. It needs rights in one namespace, and none over
 * nodes. docs/kubernetes.md says what differs from Docker. */
#pragma once

#include "manager/engine/engine.h"

extern const struct engine_kind kubernetes_kind;
