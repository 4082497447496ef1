/* Containers started directly by an OCI runtime, crun or runc, from an image that is unpacked once.
 * docs/oci.md describes what it needs, and what it keeps on disk. */
#pragma once

#include "manager/engine/engine.h"

extern const struct engine_kind oci_kind;
