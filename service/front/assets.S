.macro export name
    .globl \name
    .hidden \name
\name:
.endm

/* Adds a struct asset to the table. */
.macro view_asset file, type
    .pushsection .rodata
1:  .asciz "/\file"
2:  .asciz "text/\type; charset=utf-8"
3:  .incbin "service/front/view/\file"
    .byte 0
    .popsection
    .quad 1b, 2b, 3b
.endm

    .section .rodata
    export asset_openapi
    .incbin "service/openapi.yaml"
    .byte 0

    .section .data.rel.ro, "aw"
    .balign 8
    export view_assets
    view_asset page.html, html
    view_asset missing.html, html
    view_asset page.css, css
    .irp module, page, connection, screen, input, clipboard, toolbar, dialogs, failure, downloads, dom
    view_asset \module\().js, javascript
    .endr
    .quad 0, 0, 0

    .section .note.GNU-stack, "", @progbits
