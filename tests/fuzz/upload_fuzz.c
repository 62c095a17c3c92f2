/* Fuzzes the body of an upload in E2B's protocol: a multipart form, which may be in gzip. However
 * it is cut into pieces, a form that is accepted has the same files. */
#include <stdio.h>

#include "base/file.h"
#include "service/front/e2b/multipart.h"
#include "tests/fuzz/pieces.h"

#define TYPE "multipart/form-data; boundary=\"b\""
#define OUTPUT_MAX MIB

void fuzz_start(void)
{
    /* This is "--b--" in gzip. */
    static const char packed[] = "\1\0\x1f\x8b\x08\0\0\0\0\0\2\3\xd3\xd5\x4d\xd2\xd5\x05\x00\x9f"
                                 "\x72\x8d\x83\x05\x00\x00\x00";

    fuzz_seed(packed, sizeof packed - 1);
    fuzz_seed_text(
        "bb--b\r\nContent-Disposition: form-data; name='file'; filename='a%22\\\\;'\r\n\r\n"
        "one\r\n-\r\n--b\r\ncontent-disposition: a;name=c\r\n\r\n\r\n--b--\r\n");
}

static int copy_parts(struct source *body, FILE *out)
{
    static struct multipart form;
    struct error err;
    const char *data;
    int more;

    MUST(multipart_open(&form, body, TYPE, &err) == 0);
    while ((more = multipart_advance(&form, &err)) > 0) {
        ssize_t size;

        fprintf(out, "[%d %s]", form.is_file, form.filename);
        while ((size = form.part.next(&form.part, &data, &err)) > 0 &&
               ftell(out) < (long)OUTPUT_MAX)
            fwrite(data, 1, (size_t)size, out);
        TRY(size == 0 ? 0 : -1);
    }
    return more;
}

static int read_form(struct pieces pieces, bool is_gzip, struct blob *files)
{
    AUTO(gunzip_close) struct gunzip *gunzip = is_gzip ? gunzip_open(&pieces.source) : NULL;
    FILE *out = open_memstream((char **)&files->data, &files->size);
    int result = copy_parts(gunzip ? gunzip_source(gunzip) : &pieces.source, out);

    MUST(fclose(out) == 0);
    return result;
}

/* zlib finds a fault at the end of a stream earlier if it has more input, so only a plain form must
 * be refused both ways. */
void fuzz_one(struct input input)
{
    static struct multipart form;
    bool is_gzip = input_number(&input, 1) % 2;
    size_t size = input_number(&input, 1) + 1;
    AUTO_FREE char *type = strndup(input.size ? (const char *)input.data : "", input.size);
    AUTO(blob_free) struct blob at_once = {0};
    AUTO(blob_free) struct blob in_pieces = {0};

    multipart_open(&form, NULL, type, &(struct error){0});

    int first = read_form(pieces_of(input, SIZE_MAX), is_gzip, &at_once);
    int second = read_form(pieces_of(input, size), is_gzip, &in_pieces);
    MUST(is_gzip || first == second);
    if (first == 0 && second == 0)
        MUST(at_once.size == in_pieces.size &&
             memcmp(at_once.data, in_pieces.data, at_once.size) == 0);
}
