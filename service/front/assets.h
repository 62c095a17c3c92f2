/* These files are built into the front, because its root directory is empty. Each ends in a NUL. */
#pragma once

extern const char asset_openapi[], asset_page_html[], asset_page_css[], asset_page_js[];
