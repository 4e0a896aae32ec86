/* Runs the kernel `orders` of test_kernels.py on three orders. */
#include <stdio.h>
#include "orders.h"

int main(void) {
    const char *towns[] = {"Lima", "Nowhere", "Lima"}, *verdicts[3];
    int64_t offsets[] = {0, 2, 2, 3}, ages[] = {30, 50, 70};
    double prices[] = {1.5, 2.5, -8}, shares[3], risks[3];
    orders_arguments arguments = {0};
    orders_results results = {0};
    int status;
    arguments.n_rows = 3;
    arguments.rows_town = towns;
    arguments.rows_age = ages;
    arguments.rows_prices_offsets = offsets;
    arguments.rows_prices = prices;
    arguments.limit = 0.5;
    results.share = shares;
    results.risk = risks;
    results.verdict = verdicts;
    status = orders_run(&arguments, &results);
    for (int k = 0; k < 3 && !status; k++) printf("%a %a %s\n", shares[k], risks[k], verdicts[k]);
    offsets[1] = 5;
    puts(orders_error(orders_run(&arguments, &results)));
    arguments.rows_prices_offsets = NULL;
    puts(orders_error(orders_run(&arguments, &results)));
    return status;
}
