#include "manager/engine/docker/docker.h"
#include "manager/engine/kubernetes/kubernetes.h"
#include "manager/engine/oci/oci.h"

const struct engine_kind *const engine_kinds[] = {&docker_kind, &kubernetes_kind, &oci_kind, NULL};
