.macro asset name, path
    .globl \name
    .hidden \name
\name:
    .incbin "\path"
    .byte 0
.endm

    .section .rodata
    asset asset_openapi, "service/openapi.yaml"
    asset asset_page_html, "service/front/view/page.html"
    asset asset_page_css, "service/front/view/page.css"
    asset asset_page_js, "service/front/view/page.js"

    .section .note.GNU-stack, "", @progbits
