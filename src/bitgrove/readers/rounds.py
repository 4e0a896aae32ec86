"""Cuts a trained model down to a run of its rounds, which is a trained model like any other."""

from dataclasses import replace

import numpy as np

from bitgrove.errors import ArgumentTypeError, OptionError, UnsupportedError
from bitgrove.forest.forest import Forest, LinearLeaves, Split
from bitgrove.forest.link import Divide
from bitgrove.forest.segments import positions, starts_of
from bitgrove.forest.trained import BestRound, Method, TrainedModel


def with_rounds(model: TrainedModel, rounds: object) -> TrainedModel:
    """The model that answers as its library does on `rounds`: a range, "best", or None."""
    kept, whole, best = chosen_rounds(model, rounds), model.forest.n_rounds, model.best_round
    if best is not None:
        is_kept = kept.start == 0 and best.count <= kept.stop
        model = replace(model, best_round=BestRound(best.count) if is_kept else None)
    if len(kept) == whole:
        return model
    if rounds is None:
        interface = replace(model.interface, dropped_rounds=whole - len(kept))
    else:  # it is another model now, which the source's importances do not describe
        interface = replace(model.interface, dropped_rounds=0, importances=None)
    forest, shape = _cut_forest(model.forest, kept), model.leaf_id_shape
    if shape:
        shape = (len(kept), *shape[1:])
    elif model.library == "xgboost" and forest.n_trees == 1:
        shape = ()
    methods = {name: rescaled(each, len(kept), whole) for name, each in model.methods.items()}
    return replace(model, forest=forest, methods=methods, leaf_id_shape=shape, interface=interface)


def chosen_rounds(model: TrainedModel, rounds: object) -> range:
    """The range that `rounds` stands for. None stands for those that the source predicts with."""
    whole, best = model.forest.n_rounds, model.best_round
    if rounds is None:
        return range(best.count if best and best.is_default else whole)
    if model.is_composite:
        raise UnsupportedError("rounds is for a single forest; cut each member before combining")
    if isinstance(rounds, str) and rounds == "best":
        if best is None:
            raise OptionError(
                f"this {model.library} model records no best round; "
                f"give a range of its {whole:,} rounds, or none for all"
            )
        return range(best.count)
    if not isinstance(rounds, range):
        fault = OptionError if isinstance(rounds, str) else ArgumentTypeError
        raise fault(f'rounds must be "best" or a range, such as range(100), not {rounds!r:.80}')
    if rounds.step != 1 or not 0 <= rounds.start < rounds.stop <= whole:
        raise OptionError(f"rounds={rounds} is not a run of the model's {whole:,} rounds")
    return rounds


def rescaled(method: Method, kept: int, whole: int) -> Method:
    """A link that begins by dividing takes a mean over the rounds, as in a random forest."""
    match method.link.steps:
        case (Divide(divisor), *rest):
            steps = (Divide(divisor / whole * kept), *rest)
            return replace(method, link=replace(method.link, steps=steps))
    return method


def _cut_forest(forest: Forest, rounds: range) -> Forest:
    round_start = forest.round_start[rounds.start : rounds.stop + 1]
    tree_start = forest.tree_start[round_start[0] : round_start[-1] + 1]
    trees, nodes = slice(*round_start[[0, -1]]), slice(*tree_start[[0, -1]])
    leaves = slice(*(np.count_nonzero(forest.left[:end] == -1) for end in tree_start[[0, -1]]))

    threshold, is_set = forest.threshold[nodes].copy(), forest.split[nodes] >= Split.MEMBER
    sets, threshold[is_set] = np.unique(threshold[is_set].astype(np.int64), return_inverse=True)
    set_sizes = np.diff(forest.set_start)[sets]
    return replace(
        forest,
        tree_start=tree_start - tree_start[0],
        tree_group=forest.tree_group[trees].copy(),
        round_start=round_start - round_start[0],
        left=forest.left[nodes].copy(),
        feature=forest.feature[nodes].copy(),
        split=forest.split[nodes].copy(),
        threshold=threshold,
        missing_right=forest.missing_right[nodes].copy(),
        set_start=starts_of(set_sizes),
        members=forest.members[positions(forest.set_start[sets], set_sizes)],
        leaf_values=forest.leaf_values[leaves].copy(),
        leaf_id=forest.leaf_id[leaves].copy(),
        leaf_cover=None if forest.leaf_cover is None else forest.leaf_cover[leaves].copy(),
        linear=None if forest.linear is None else _cut_linear(forest.linear, leaves),
        bias=forest.bias if rounds.start == 0 else None,
    )


def _cut_linear(linear: LinearLeaves, leaves: slice) -> LinearLeaves:
    term_start = linear.term_start[leaves.start : leaves.stop + 1]
    terms = slice(*term_start[[0, -1]])
    return LinearLeaves(
        constant=linear.constant[leaves].copy(),
        term_start=term_start - term_start[0],
        feature=linear.feature[terms].copy(),
        coefficient=linear.coefficient[terms].copy(),
    )
