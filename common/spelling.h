/* "Did you mean ...?" */
#pragma once

/* The name in the NULL-ended list that is fewest edits away from `word`. NULL for an empty list. */
const char *spelling_nearest(const char *word, const char *const *names);
