/* Where in a store a snapshot or a template lies: s3://BUCKET/FOLDER/NAME or file:///FOLDER/NAME.
 */
#pragma once

#include <stdbool.h>

#include "store/home.h"

#define LOCATION_URL_MAX 900
#define LOCATION_ENDING ".dayfly" /* of the manifest, after the name */

struct location {
    char bucket[64];                   /* empty for a folder of this host */
    char folder[LOCATION_URL_MAX + 1]; /* starts and ends with a slash */
    char name[HOME_NAME_MAX + 1];
    char url[LOCATION_URL_MAX + HOME_NAME_MAX + 2];
};

bool location_is_url(const char *text);

/* A URL that ends in a slash, or with its bucket, gets `name`, which may be NULL. No error repeats
 * the URL, since a wrong one may hold a password. */
int location_parse(struct location *location, const char *url, const char *name, struct error *err);
