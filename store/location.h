/* The location of a snapshot or a template in a remote store: s3://BUCKET/FOLDER/NAME or
 * file:///FOLDER/NAME. */
#pragma once

#include <stdbool.h>

#include "store/home.h"

#define LOCATION_URL_MAX 900
#define LOCATION_ENDING ".dayfly" /* the suffix of the manifest's file name */

struct location {
    char bucket[64];                   /* empty for a file:// URL */
    char folder[LOCATION_URL_MAX + 1]; /* starts and ends with a slash */
    char name[HOME_NAME_MAX + 1];
    char url[LOCATION_URL_MAX + HOME_NAME_MAX + 2];
};

bool location_is_url(const char *text);

/* Parses a URL. If it ends in a slash or in the bucket's name, `name` is appended; `name` may be
 * NULL. Errors never quote the URL, because an invalid one may contain a password. */
int location_parse(struct location *location, const char *url, const char *name, struct error *err);
