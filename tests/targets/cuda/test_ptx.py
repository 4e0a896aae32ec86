import re

import pytest

import bitgrove as bg
from bitgrove.loops.builder import Builder
from bitgrove.loops.ops import C_MATHS, Op
from bitgrove.loops.types import F32
from bitgrove.targets.cuda.target import CudaTarget
from tests.targets.cuda import ptx
from tests.targets.cuda.support import both
from tests.targets.cuda.test_kernels import customers, review
from tests.traversal.support import case


def modules(text):
    """One for each launch."""
    return re.split(r"(?=^\.version)", text, flags=re.MULTILINE)[1:]


def of_forest(kind, **options):
    forest, _ = case(kind, 1)
    return modules(both(forest, **options)[0].explain("ptx", dtype=forest.feature_type))


def of_fused_kernel():
    return modules(bg.kernel(review, target="cuda").explain("ptx", customers(2), 0.5))


def of_maths():
    b = Builder("maths")
    values = b.array("values", F32, writable=True)
    for k, op in enumerate([*C_MATHS, Op.MOD, Op.DIV]):
        values[k + 2] = b.apply(op, *(values[0], values[1])[: C_MATHS.get(op, 2)]).apply(Op.SQRT)
    return [CudaTarget().load(b.finish()).ptx]


TEXTS = {
    "walk": lambda: of_forest("complete"),
    "links and sets": lambda: of_forest("ragged"),
    "linear leaves": lambda: of_forest("linear", strategy="lanes"),
    "global memory": lambda: of_forest("wide", block_rows=256),
    "sliced": lambda: of_forest("vector leaves", strategy="sliced"),
    "fused": of_fused_kernel,
    "maths": of_maths,
}


@pytest.mark.skipif(not ptx.find_ptxas(), reason="needs ptxas")
@pytest.mark.parametrize("name", TEXTS)
def test_ptxas_accepts(name):
    texts = TEXTS[name]()
    assert texts
    for text in texts:
        for architecture in ptx.ARCHITECTURES:
            assert " 0 bytes spill stores" in ptx.assemble(text, architecture)


def test_the_kernels_use_what_they_claim_to():
    (walk, _), (sliced, _) = of_forest("complete"), of_forest("complete", strategy="sliced")
    plain, _ = of_forest("complete", strategy="lanes")
    assert "ld.shared" in walk and "bar.sync" in walk and "vote" not in walk
    assert "vote.sync.ballot" in sliced
    assert "shared" not in plain and "bar.sync" not in plain
    assert not re.search(r"\b(ld|st)\.(global|shared)\.[bus]8", walk + sliced + plain)


def test_stages():
    model, _ = both(case("no tests", 1)[0])
    assert "barrier" in model.explain("loops")
    assert "block_count" in model.explain("map-to-threads")
    assert "ptx_kernel" in model.explain("llvm")
    with pytest.raises(bg.Error, match="ptx"):
        model.explain("asm")
