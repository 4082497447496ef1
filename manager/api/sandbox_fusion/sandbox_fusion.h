/* The door for SandboxFusion's clients, such as its SDK and verl. */
#pragma once

#include "manager/api/api.h"

void fusion_run_code(struct http_request *request);
