/* Recipes: the lines of "key = value" that describe a template. See docs/templates.md.
 *
 * A recipe is read into a JSON object with the same keys. A key that may repeat holds a list, and
 * sizes are in MiB. "file" holds sources and destinations in turn. */
#pragma once

#include "store/spec.h"

#define RECIPE_SIZE_MAX (64 * KIB)

/* Parses a recipe, or returns NULL with an error that names the line. Relative paths start at
 * `folder`, and are refused if it is NULL. */
json_t *recipe_parse(const char *text, size_t size, const char *folder, struct error *err);

/* Reads a recipe from a file. A recipe that sets nothing is an error. */
json_t *recipe_read(const char *path, struct error *err);

/* Reads a recipe from a string, so its paths must be absolute. A recipe that sets nothing is an
 * error. */
json_t *recipe_from_text(const char *text, struct error *err);

/* Adds `recipe` to `base`: lists grow, and other values are replaced. */
int recipe_merge(json_t *base, json_t *recipe, struct error *err);

/* Fails unless `text` is a valid value for the key "cpu". */
int recipe_check_cpu(const char *text, struct error *err);
