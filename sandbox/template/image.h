/* What a template takes from an OCI image besides its files, and the templates that a create builds
 * for an image. */
#pragma once

#include "sandbox/api.h"
#include "store/template.h"

/* The file in a draft that has the image's settings. guest/image.sh gives its form. */
#define IMAGE_SETTINGS "settings"
#define IMAGE_SETTINGS_MAX (32 * KIB)

/* Moves the image's user, directory and variables from that file, if there is one, into the plan.
 * The recipe's own override them. */
int image_adopt_settings(json_t *plan, int draft, const struct progress *progress,
                         struct error *err);
/* Takes them out of the plan again. */
void image_forget_settings(json_t *plan);

/* Gets the name of the image's template. It first builds that template if it is missing, or if the
 * image is a file that has changed since. `disk_mib` is the size that the create asks for, or 0. */
int image_prepare(const char *image, uint64_t disk_mib, char name[TEMPLATE_NAME_MAX + 1],
                  const struct progress *progress, struct error *err);
