// Its codecs are other packages, and some are plugins.
#include <libheif/heif.h>

#include "work.h"

void work(void) {
    MUST(!heif_init(NULL).code);
    struct heif_image *image, *decoded;
    heif_image_create(64, 64, heif_colorspace_RGB, heif_chroma_interleaved_RGB, &image);
    heif_image_add_plane(image, heif_channel_interleaved, 64, 64, 8);
    int stride;
    uint8_t* pixels = heif_image_get_plane(image, heif_channel_interleaved, &stride);
    for (int i = 0; i < 64 * stride; i++) pixels[i] = i % stride + i / stride;
    struct heif_context *writing = heif_context_alloc(), *reading = heif_context_alloc();
    struct heif_encoder* encoder;
    MUST(!heif_context_get_encoder_for_format(writing, heif_compression_AV1, &encoder).code);
    MUST(!heif_context_encode_image(writing, image, encoder, NULL, NULL).code);
    MUST(!heif_context_write_to_file(writing, "ramp.avif").code);
    struct heif_image_handle* handle;
    MUST(!heif_context_read_from_file(reading, "ramp.avif", NULL).code);
    MUST(!heif_context_get_primary_image_handle(reading, &handle).code);
    MUST(
        !heif_decode_image(handle, &decoded, heif_colorspace_RGB, heif_chroma_interleaved_RGB, NULL)
             .code);
    print_digest(heif_encoder_get_name(encoder),
                 heif_image_get_plane_readonly(decoded, heif_channel_interleaved, &stride), 64 * 3);
}
