/* What the model is told with a question: the date, and the files that there are. These change, so
 * in the system prompt they would void a provider's cache and the model's signatures. */
#pragma once

#include "agent/core/thread.h"
#include "agent/tools/workspace.h"

/* Sets the question's `today` and `listing`, each unless the thread has already told the same. */
void briefing_add(struct step *question, struct thread *thread, struct workspace *workspace);
