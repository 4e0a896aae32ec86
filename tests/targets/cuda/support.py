import numpy as np

import bitgrove as bg
from bitgrove.model.estimator import model_for
from tests.models import trained_model


def both(trained, **options):
    """The same model on the GPU and on the CPU."""
    if not hasattr(trained, "methods"):
        trained = trained_model(trained)
    return model_for("cuda", trained, 1, bg.Options(**options)), bg.Model(trained, 1)


def assert_close(got, expected):
    """As a link's output must be."""
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind == "f":
        eps = np.finfo(expected.dtype).eps
        np.testing.assert_allclose(got, expected, rtol=8 * eps, atol=np.finfo(got.dtype).tiny)
    else:
        np.testing.assert_array_equal(got, expected)
