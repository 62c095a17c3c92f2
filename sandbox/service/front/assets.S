.macro asset name, path
    .globl \name
    .hidden \name
\name:
    .incbin "\path"
    .byte 0
.endm

    .section .rodata
    asset asset_openapi, "sandbox/service/openapi.yaml"
    asset asset_page_html, "sandbox/service/front/view/page.html"
    asset asset_page_css, "sandbox/service/front/view/page.css"
    asset asset_page_js, "sandbox/service/front/view/page.js"

    .section .note.GNU-stack, "", @progbits
