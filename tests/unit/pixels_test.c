#include "service/front/pixels.h"

#include "service/wire/link.h"
#include "tests/unit/fakes/pictures.h"
#include "tests/unit/test.h"

static bool has_comment(const struct blob *picture)
{
    return memmem(picture->data, picture->size, PICTURE_COMMENT, strlen(PICTURE_COMMENT)) != NULL;
}

static int transcode(struct blob given)
{
    AUTO(blob_free) struct blob owned = given;
    AUTO(blob_free) struct blob clean = {0};

    TRY(pixels_transcode(given.data, given.size, &clean, &err));
    ck_assert(has_comment(&given) && !has_comment(&clean));
    ck_assert_mem_eq(clean.data, "\xff\xd8", 2);
    return 0;
}

TEST(only_the_pixels_of_a_picture_are_kept)
{
    assert_ok(transcode(picture_make(PIXELS_SIDE_MAX, false)));
}

TEST(what_is_too_large_too_costly_or_no_picture_is_refused)
{
    assert_fails(transcode(picture_make(PIXELS_SIDE_MAX + 1, false)), FAULT_GUEST, "picture");
    assert_fails(transcode(picture_make(8, true)), FAULT_GUEST, "picture");
    assert_fails(transcode((struct blob){(uint8_t *)strdup("<svg/>"), 6}), FAULT_GUEST, "picture");
}
