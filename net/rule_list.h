/* Rules as users give them, turned into lists of JSON strings in their one spelling. */
#pragma once

#include "base/json.h"

#define RULE_FILE_SIZE_MAX MIB

int rule_list_add(json_t *list, const char *typed, struct error *err);

/* A rule on each line. '#' starts a comment. An error names its line. */
int rule_list_add_lines(json_t *list, const char *text, size_t size, struct error *err);
int rule_list_add_file(json_t *list, const char *path, struct error *err);
