/* Matches a request's path against the pattern of a route. */
#pragma once

#define PART_MAX 256

/* Matches the start of `path`. A '*' stands for one segment, which is copied to the next of
 * `parts`. Returns the character that follows the match, or -1 if there is no match. */
int path_match(const char *pattern, const char *path, char (*parts)[PART_MAX]);
