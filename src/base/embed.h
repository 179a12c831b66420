/* Files that are built into the program. */
#pragma once

/* Defines `name` and `name##_end` round the bytes of the file at `path`, a string literal. */
#define EMBED(name, path)                            \
    __asm__(".pushsection .rodata\n" #name ":\n"     \
            ".incbin \"" path "\"\n" #name "_end:\n" \
            ".popsection");                          \
    __attribute__((visibility("hidden"))) extern const char name[], name##_end[] /* NOLINT */
