/* Calls a kernel on an image from standard input, and writes the image back. The image is a
   count, then for each slot a word and whether it is an offset into the image, then buffers. */
#include <stdint.h>
#include <stdio.h>

enum { ROOM = 32 << 20, MOST_SLOTS = 512 };
static _Alignas(64) int64_t image[ROOM / 8];
static _Alignas(64) char arena[ROOM];

int64_t entry(int64_t *slots, char *arena, char *end) __asm__(ENTRY);

int main(void) {
    size_t size = fread(image, 1, ROOM, stdin);
    int64_t slots[MOST_SLOTS];
    for (int64_t i = 0; i < image[0]; i++)
        slots[i] = image[1 + 2 * i] + (image[2 + 2 * i] ? (intptr_t)image : 0);
    return entry(slots, arena, arena + ROOM) != 0 || fwrite(image, 1, size, stdout) != size;
}
