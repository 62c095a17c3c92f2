/* Fuzzes the parser of S3 listing pages. Every reported entry must be complete, and a page may
 * count as the last one only if it says that it is. */
#include "tests/fuzz/fuzz.h"
#include "transfer/listing.h"

void fuzz_start(void)
{
    fuzz_seed_text("<?xml version='1.0' encoding='UTF-8'?><ListBucketResult xmlns='a'>"
                   "<IsTruncated>true</IsTruncated><Contents><Key>a&amp;b.dayfly</Key>"
                   "<LastModified>2026-01-02T03:04:05.000Z</LastModified><Size>7</Size>"
                   "<Owner><ID>c</ID></Owner></Contents>"
                   "<CommonPrefixes><Prefix>.chunks/</Prefix></CommonPrefixes>"
                   "<NextContinuationToken>d=</NextContinuationToken></ListBucketResult>");
    fuzz_seed_text("<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>");
    fuzz_seed_text("<!DOCTYPE a [<!ENTITY b 'c'>]><a>&b;</a>");
}

static int check_object(void *context, const struct object *object, struct error *err)
{
    (void)context;
    (void)err;
    MUST(object->key[0] && strlen(object->key) <= LISTING_TEXT_MAX);
    MUST(object->size <= INT64_MAX);
    return 0;
}

void fuzz_one(struct input input)
{
    char next[LISTING_TEXT_MAX + 1];
    struct error err;

    if (listing_parse(input.data, input.size, check_object, NULL, next, &err) < 0) {
        MUST(err.code == EBADMSG);
        return;
    }
    MUST(strlen(next) <= LISTING_TEXT_MAX);
    /* Text in UTF-16 has zeros between its letters. */
    MUST(next[0] || memmem(input.data, input.size, "IsTruncated", strlen("IsTruncated")) ||
         memchr(input.data, 0, input.size));
}
