/* Fuzzes the transcoding of a guest's image. Its output must be accepted as input again. */
#include "service/front/pixels.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/fakes/pictures.h"

void fuzz_start(void)
{
    AUTO(blob_free) struct blob picture = picture_make(24, false);

    fuzz_seed(picture.data, picture.size);
}

void fuzz_one(struct input input)
{
    AUTO(blob_free) struct blob clean = {0};
    AUTO(blob_free) struct blob again = {0};
    struct error err;

    if (pixels_transcode(input.data, input.size, &clean, &err) == 0)
        MUST(pixels_transcode(clean.data, clean.size, &again, &err) == 0);
}
