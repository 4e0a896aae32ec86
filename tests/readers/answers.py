"""A model's answers by the plain evaluator, and what it means to agree with a library."""

import numpy as np

from bitgrove.forest.evaluate import leaves, raw_scores


def plain_answer(model, name, X):
    if model.preprocessing:
        columns = [X[key].to_numpy() for key in X] if hasattr(X, "columns") else list(X.T)
        X = model.preprocessing.apply(columns)
    if name == "apply":
        ids = model.forest.leaf_id[leaves(model.forest, X)].astype(model.leaf_id_type)
        return ids if model.leaf_id_shape is None else ids.reshape(len(X), *model.leaf_id_shape)
    method = model.methods[name]
    return method.finish(method.link.apply(raw_scores(model.forest, X)))


def assert_agrees(name, answer, expected):
    """Same shape and type. Linked values agree within 8 epsilons, and all else exactly."""
    if isinstance(expected, list):
        assert isinstance(answer, list)
        for pair in zip(answer, expected, strict=True):
            assert_agrees(name, *pair)
        return
    assert (answer.shape, answer.dtype) == (expected.shape, expected.dtype), name
    if name in ("predict", "predict_proba", "score_samples") and expected.dtype.kind == "f":
        rtol = 8 * np.finfo(expected.dtype).eps
        np.testing.assert_allclose(answer, expected, rtol=rtol, atol=0, err_msg=name)
    else:
        np.testing.assert_array_equal(answer, expected, err_msg=name)
