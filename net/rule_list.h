/* Turns rules as users type them into JSON lists of strings in canonical form. */
#pragma once

#include "base/json.h"

#define RULE_FILE_SIZE_MAX MIB

int rule_list_add(json_t *list, const char *typed, struct error *err);

/* Adds one rule from each line of `text`. '#' starts a comment. An error gives the line number. */
int rule_list_add_lines(json_t *list, const char *text, size_t size, struct error *err);
int rule_list_add_file(json_t *list, const char *path, struct error *err);
