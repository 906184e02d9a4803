// The page as one C string.
        .section .rodata
        .global libstat_page
libstat_page:
        .incbin PAGE
        .byte 0

        .section .note.GNU-stack, "", %progbits
