#include "base/document.h"

#include <errno.h>

json_t *document_parse(const void *text, size_t size, struct error *err)
{
    if (json_measure(text, size).values <= DOCUMENT_VALUES_MAX)
        return json_parse(text, size, err);
    error_record(err, EINVAL, "the JSON has more than %d values", DOCUMENT_VALUES_MAX);
    return NULL;
}
