/* Scores the rows on standard input with FUNCTION: in one call, then in calls of every size from
   several threads at once. Writes the scores, and exits with the status. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

enum { MOST_ROWS = 5000, THREADS = 4 };
static INPUT rows[MOST_ROWS][MODEL_N_FEATURES];
static OUTPUT whole[MOST_ROWS][WIDTH], pieces[THREADS][MOST_ROWS][WIDTH];
static size_t n_rows;

static void *score_in_pieces(void *place) {
    OUTPUT *out = (OUTPUT *)place;
    for (size_t at = 0, size = 1; at < n_rows; at += size, size += 1 + size / 2)
        if (FUNCTION(rows[at], at + size < n_rows ? size : n_rows - at, out + at * WIDTH)) abort();
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    int status;
    n_rows = fread(rows, sizeof rows[0], MOST_ROWS, stdin);
    if ((status = FUNCTION(rows[0], n_rows, whole[0]))) {
        fputs(model_error(status), stderr);
        return status;
    }
    if (FUNCTION(NULL, 0, NULL) != MODEL_OK || FUNCTION(NULL, 1, whole[0]) != MODEL_NULL_POINTER)
        abort();
    for (int t = 0; t < THREADS; t++) pthread_create(&threads[t], NULL, score_in_pieces, pieces[t]);
    for (int t = 0; t < THREADS; t++) {
        pthread_join(threads[t], NULL);
        if (memcmp(pieces[t], whole, sizeof whole)) abort();
    }
    fwrite(whole, sizeof whole[0], n_rows, stdout);
    return 0;
}
