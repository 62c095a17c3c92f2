/* Fuzzes the reader of an image's settings, which a confined program or a guest has written. */
#include <fcntl.h>

#include "base/file.h"
#include "sandbox/template/image.h"
#include "tests/fuzz/fuzz.h"

static int folder;

void fuzz_start(void)
{
    static const char seed[] = "app:0\0srv\0serve 'a b'\0A=b\0odd\0PATH=\xff";

    MUST((folder = open(scratch_folder(), O_RDONLY | O_DIRECTORY)) >= 0);
    fuzz_seed(seed, sizeof seed);
}

/* Whatever the image says can be taken out of the plan again, and touches nothing else in it. */
void fuzz_one(struct input input)
{
    AUTO_JSON *before = json_pack("{s[s] ss}", "env", "OWN=1", "user", "root");
    AUTO_JSON *plan = json_deep_copy(before);
    struct error err;

    MUST(file_replace(folder, IMAGE_SETTINGS, input.data, input.size, &err) == 0);
    if (image_adopt_settings(plan, folder, &(struct progress){0}, &err) < 0)
        return;
    MUST((json_get_string(plan, "image_cwd") ?: "/")[0] == '/');
    image_forget_settings(plan);
    MUST(json_equal(plan, before));
}
