/* The keys that seal secrets. A host makes its own, and the nodes of a cluster share one. An old
 * key stays, so that what it has sealed still opens. See docs/formats.md. */
#pragma once

#include "base/json.h"

#define KEYRING_KEY_SIZE 32

struct keyring_id {
    char text[17];
};

/* Finds the key that seals from now on, and makes one if there is none. */
int keyring_find_current(struct keyring_id *id, struct error *err);

/* Makes a key that is derived from `shared` the current one. */
int keyring_adopt(const uint8_t shared[KEYRING_KEY_SIZE], struct error *err);

/* Derives a key for that purpose from the key `id`. */
int keyring_derive(const char *id, const char *purpose, uint8_t derived[KEYRING_KEY_SIZE],
                   struct error *err);

/* Encrypts a document into a JSON string, which opens only for the same `purpose`. Each returns
 * NULL on failure. */
json_t *keyring_seal(json_t *document, const char *purpose, struct error *err);
json_t *keyring_open(const char *sealed, const char *purpose, struct error *err);
