/* The templates that a key has built for itself. In the host's store, the name of such a template
 * starts with "key-", the key's id and a dot. */
#pragma once

#include "service/broker/call.h"

#define CONTEXT_SIZE_MAX (4 * GIB)

/* Finds what the key's own template is called in the host's store. */
int own_template_stored_name(const struct key *key, const char *name, struct stored_name *stored);

/* Returns the owner of a stored template, which is empty for one that all keys share. */
struct owner own_template_owner(const char *stored);

/* Returns the name by which a stored template's users know it. */
const char *own_template_shown_name(const char *stored);

/* True if every key may use the template. That of an image is not shared, because the operator may
 * have pulled it with a login, and never chose to publish it. */
bool own_templates_is_shared(const char *stored);

/* Works like templates_resolve, but the key's own template of that name comes first, and any other
 * must be shared. */
int own_templates_resolve(const struct key *key, const char *asked, struct sandbox_spec *spec);

/* Finds the stored template that the call may remove: the key's own, or else a shared one if it is
 * an admin's key. */
int own_templates_find_removable(const struct call *call, struct stored_name *stored);

/* Writes a build's context, as a tar archive of at most `size_max` bytes, into `file`. */
typedef int context_source(struct call *call, int file, uint64_t size_max);

/* Builds the template that the call's request describes, within the key's quotas. */
int own_templates_build(struct call *call, context_source *source);

/* Sets the error for a context that is larger than `size_max`, and returns -1. */
int own_templates_refuse_context(uint64_t size_max);
