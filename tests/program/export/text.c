/* Scores lines of "age,debt,town,shop", and prints each one's probabilities. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "model.h"

int main(void) {
    char line[1000];
    while (fgets(line, sizeof line, stdin)) {
        const char *texts[MODEL_N_FEATURES];
        double row[MODEL_N_FEATURES];
        model_predict_proba_t out[MODEL_PREDICT_PROBA_WIDTH];
        char *cell = line;
        int status;
        for (int k = 0; k < MODEL_N_FEATURES; k++) {
            size_t length = strcspn(cell, ",\n");
            cell[length] = 0;
            texts[k] = strcmp(cell, "None") ? cell : NULL;
            row[k] = atof(cell);
            cell += length + 1;
        }
        status = model_encode_f64(texts, 1, row);
        if (status == MODEL_OK) status = model_predict_proba_f64(row, 1, out);
        if (status == MODEL_OK) printf("%a\n", (double)out[1]);
        else printf("%s\n", model_error(status));
    }
    return 0;
}
