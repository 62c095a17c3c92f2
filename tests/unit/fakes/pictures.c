#include "tests/unit/fakes/pictures.h"

#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

struct blob picture_make(unsigned width, bool progressive)
{
    AUTO_FREE JSAMPLE *row = calloc(width, 3);
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct out = {.err = jpeg_std_error(&errors)};
    struct blob picture = {0};

    jpeg_create_compress(&out);
    jpeg_mem_dest(&out, &picture.data, &picture.size);
    out.image_width = width;
    out.image_height = 8;
    out.input_components = 3;
    out.in_color_space = JCS_RGB;
    jpeg_set_defaults(&out);
    if (progressive)
        jpeg_simple_progression(&out);
    jpeg_start_compress(&out, TRUE);
    jpeg_write_marker(&out, JPEG_COM, (const JOCTET *)PICTURE_COMMENT, strlen(PICTURE_COMMENT));
    while (out.next_scanline < out.image_height)
        jpeg_write_scanlines(&out, &row, 1);
    jpeg_finish_compress(&out);
    jpeg_destroy_compress(&out);
    return picture;
}
