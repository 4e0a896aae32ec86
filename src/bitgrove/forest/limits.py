"""Limits on a model, far above any real one. They are checked before memory is allocated."""

from bitgrove.errors import ModelError

MAX_FILE_BYTES = 2**32
MAX_NESTING = 256  # of the containers in a file
MAX_NODES = 2**28
MAX_TREES = 2**24
MAX_DEPTH = 2**16
MAX_FEATURES = 2**26
MAX_OUTPUTS = 2**16
MAX_LEAF_VALUES = 2**30
MAX_MEMBERS = 2**28  # of all category sets together
MAX_ANSWERS = 2**20  # that one method of a composite asks of its members, and they of theirs


def check_limit(count: int, limit: int, what: str) -> None:
    if count < 0:
        raise ModelError(f"the model has a negative number of {what}: {count}")
    if count > limit:
        raise ModelError(f"the model has {count:,} {what}, beyond the limit of {limit:,}")
