/* Each export's symbol version is writable data, so that hooks/exports.cpp can hide or show it. */
SECTIONS { .gnu.version : { *(.gnu.version) } } INSERT AFTER .data;
