#include "service/front/pixels.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include "service/wire/fault.h"

#define QUALITY 88
#define COLOURS 3

/* libjpeg reports errors with longjmp, so everything that must be freed is kept in this struct. */
struct transcoder {
    struct jpeg_error_mgr errors;
    jmp_buf escape;
    struct jpeg_decompress_struct in;
    struct jpeg_compress_struct out;
    JSAMPLE row[PIXELS_SIDE_MAX * COLOURS];
};

static _Noreturn void escape(j_common_ptr common)
{
    longjmp(CONTAINER_OF(common->err, struct transcoder, errors)->escape, 1);
}

static void ignore_message(j_common_ptr common)
{
    (void)common;
}

/* Refuses a file with multiple scans, because decoding it would need all its coefficients in
 * memory, and unbounded time. */
static bool copy_pixels(struct transcoder *transcoder, const void *jpeg, size_t size, FILE *file)
{
    struct jpeg_decompress_struct *in = &transcoder->in;
    struct jpeg_compress_struct *out = &transcoder->out;

    if (setjmp(transcoder->escape))
        return false;
    jpeg_create_decompress(in);
    jpeg_create_compress(out);
    jpeg_mem_src(in, jpeg, size);
    jpeg_read_header(in, TRUE);
    if (MAX(in->image_width, in->image_height) > PIXELS_SIDE_MAX || jpeg_has_multiple_scans(in))
        return false;
    in->out_color_space = out->in_color_space = JCS_RGB;
    jpeg_start_decompress(in);

    out->image_width = in->output_width;
    out->image_height = in->output_height;
    out->input_components = COLOURS;
    jpeg_stdio_dest(out, file);
    jpeg_set_defaults(out);
    jpeg_set_quality(out, QUALITY, TRUE);
    jpeg_start_compress(out, TRUE);
    while (jpeg_read_scanlines(in, (JSAMPROW[]){transcoder->row}, 1) == 1 &&
           jpeg_write_scanlines(out, (JSAMPROW[]){transcoder->row}, 1) == 1 &&
           in->output_scanline < in->output_height)
        continue;
    jpeg_finish_compress(out);
    return true;
}

int pixels_transcode(const void *jpeg, size_t size, struct blob *clean, struct error *err)
{
    struct transcoder transcoder = {0};
    FILE *file = open_memstream((char **)&clean->data, &clean->size);

    if (!file)
        return fault_no_memory(err);
    transcoder.in.err = transcoder.out.err = jpeg_std_error(&transcoder.errors);
    transcoder.errors.error_exit = escape;
    transcoder.errors.output_message = ignore_message;

    bool copied = copy_pixels(&transcoder, jpeg, size, file);
    jpeg_destroy_decompress(&transcoder.in);
    jpeg_destroy_compress(&transcoder.out);
    if (fclose(file) != 0 || !copied)
        return error_set(err, FAULT_GUEST, "the guest sent no usable picture");
    return 0;
}
