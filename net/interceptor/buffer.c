#include "net/interceptor/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"

static _Noreturn void run_out(void)
{
    log_error("out of memory");
    _exit(EXIT_FAILURE);
}

uint8_t *buffer_reserve(struct buffer *buffer, size_t size)
{
    if (!buffer->data || buffer->size + size > buffer->capacity) {
        buffer->capacity = ALIGN_UP(buffer->size + size + 1, PAGE_BYTES);

        uint8_t *larger = realloc(buffer->data, buffer->capacity);
        if (!larger)
            run_out();
        buffer->data = larger;
    }
    return buffer->data + buffer->size;
}

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
    if (size > 0)
        memcpy(buffer_reserve(buffer, size), data, size);
    buffer->size += size;
}

void buffer_print(struct buffer *buffer, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    va_list arguments;

    va_start(arguments, format);

    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        run_out();
    buffer_add(buffer, text, (size_t)length);
}

void buffer_drop(struct buffer *buffer, size_t size)
{
    buffer->size -= size;
    if (size > 0)
        memmove(buffer->data, buffer->data + size, buffer->size);
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
