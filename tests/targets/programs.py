"""Kernels of a matrix that only the CPU runs, each with the word that its refusal must hold."""

import bitgrove as bg

CPU_ONLY = [
    (lambda x: bg.group_by(bg.record(key=x[:, 0], y=x[:, 1]), "key").y.sum(), "group_by"),
    (lambda x: x.rolling_sum(20), "rolling"),
    (lambda x: x.filter(x > 3).sum(), "filter"),
    (lambda x: x.sort(), "sort"),
    (lambda x: x.rank(), "rank"),
    (lambda x: x[:, 1:], "slices"),
    (lambda x: x.top_k(2), "top_k"),
    (lambda x: x[:, 0].cumsum(), "scan"),
]
