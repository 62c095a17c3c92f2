/* Makes what a hostile guest says about its browser safe to hand to a user's browser. Nothing is
 * passed on: each value is read, bounded and written anew. */
#pragma once

#include "base/file.h"
#include "base/json.h"

#define VIEW_VALUES_MAX 65536
#define VIEW_NAME_MAX 120 /* characters of a file's name */
#define VIEW_CLIPBOARD_MAX MIB

/* Returns the state of the browser's window, with every member that the view page knows and no
 * other. A member that is absent or of another type gets its empty value. */
json_t *view_state_read(const struct blob *text, struct error *err);

/* Returns the text that the browser has copied, as a JSON string without control characters other
 * than tabs and line ends. Text that is too long is refused, not cut. */
json_t *view_clipboard_read(const struct blob *text, struct error *err);

/* Writes a percent-encoded file name again, as the state would show it. */
void view_name_encode(const char *encoded, char *out, size_t size);
