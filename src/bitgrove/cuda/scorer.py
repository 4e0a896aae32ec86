"""Runs one forest and link on a GPU, for rows that are there and for tables on the host."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import DeviceError
from bitgrove.forest.link import Link
from bitgrove.lazy import cached_property
from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.types import I64
from bitgrove.runtime.cuda.driver import current_device
from bitgrove.runtime.cuda.memory import Queue
from bitgrove.runtime.cuda.streaming import Chunk, chunk_rows, stream_chunks
from bitgrove.runtime.native import Arguments, Frame
from bitgrove.runtime.threads import run_in_chunks
from bitgrove.runtime.toolchain import LOCK
from bitgrove.scoring import scoring_function
from bitgrove.targets.cpu.target import check_stage
from bitgrove.targets.cuda.launch import Launcher, Shape
from bitgrove.targets.cuda.target import STAGES, CudaTarget
from bitgrove.traversal.gpu.kernel import block_function
from bitgrove.traversal.gpu.matrix import DeviceMatrix
from bitgrove.traversal.gpu.plain import plain_traversal
from bitgrove.traversal.gpu.schedule import BlockPlan
from bitgrove.traversal.sources import Source
from bitgrove.traversal.strategy import ForestAnalysis
from bitgrove.traversal.traversal import Block, Layout, Traversal

# For explaining a plan where there is no card to ask: what every card since Ampere gives a block.
_USUAL_SHARED_BYTES = 99 << 10
_STAGED_ROWS = 512
_THREAD_VALUES = 1 << 17  # that are worth handing to another thread to stage


class DeviceScorer:
    """Scores a source in a GPU's memory. Only a plain matrix can be read by a block together."""

    def __init__(
        self, compiler: CudaTarget, subject: ForestAnalysis, source: Source, link: Link
    ) -> None:
        self.compiler, self.subject, self.source, self.link = compiler, subject, source, link
        self._launchers: dict[int, Launcher] = {}

    def _build(self, shared_limit: int) -> tuple[ir.Function, Arguments, Shape, str]:
        subject, source, options = self.subject, self.source, self.compiler.options
        if options.strategy == "lanes" or not isinstance(source, DeviceMatrix):
            plain = plain_traversal(subject)
            function = scoring_function(self.compiler.host, source, plain, self.link)
            return function, self._tables(plain.tables, plain.layout), Shape(), plain.description
        caches = self.compiler.settings.get("tree-level-cache.enabled", True)
        slices = options.strategy == "sliced"
        plan = BlockPlan(subject, shared_limit, options.block_rows, slices, caches)
        schedule, layout = plan.schedule, plan.schedule.layout
        shape = Shape(schedule.threads, layout.block_rows, plan.shared_bytes, plan.global_bytes)
        function = block_function(schedule, source, self.link)
        return function, self._tables(plan.tables, layout), shape, str(plan)

    def _tables(self, own: Arguments, layout: Layout) -> Arguments:
        forest = self.subject.forest
        return {
            **own,
            **self.source.tables(self.subject.splits.features, forest.n_features, layout),
            "first_round": 0,
            "stop_round": forest.n_rounds,
            "has_margins": False,
            "margins": 0,
        }

    def launch(self, queue: Queue, arguments: Arguments, rows: int) -> None:
        """`arguments` give the matrix and `out`, and perhaps rounds and margins."""
        limit = queue.device.shared_limit
        with LOCK:
            if limit not in self._launchers:
                function, tables, shape, _ = self._build(limit)
                self._launchers[limit] = Launcher(self.compiler.load(function), tables, shape)
        self._launchers[limit].run(queue, arguments, rows)

    def explain(self, stage: str) -> str:
        check_stage(stage, ("plan", *STAGES))
        try:
            card, limit = current_device().name, current_device().shared_limit
        except DeviceError:
            card, limit = "a typical GPU", _USUAL_SHARED_BYTES
        function, _, _, plan = self._build(limit)
        return f"on {card}: {plan}" if stage == "plan" else self.compiler.explain(function, stage)


class HostScorer:
    """Scores any table on the host. The CPU writes the features in use into pinned memory."""

    def __init__(self, source: Source, packed: DeviceScorer) -> None:
        self.source, self.packed, self.subject = source, packed, packed.subject

    @cached_property
    def _stager(self) -> Frame:
        subject, layout = self.subject, self.subject.layout(_STAGED_ROWS)
        features, forest = subject.splits.features, subject.forest
        tables = self.source.tables(features, forest.n_features, layout)
        code = self.packed.compiler.host.load(_staging_function(self.source, layout))
        return code.bind({**tables, "n_columns": len(features), "n_groups": 0})

    def run(self, arguments: Arguments, rows: int, threads: int, out: NDArray[Any]) -> None:
        """As a CPU's `Scorer` does."""
        device, splits = current_device(), self.subject.splits
        with LOCK:
            stager = self._stager.bind(arguments)
        width, margins = len(splits.features), arguments.get("margins")
        feature_bytes = width * splits.column_type.size
        margin_bytes = 0 if margins is None else margins[0].nbytes
        rounds = {k: arguments[k] for k in ("first_round", "stop_round") if k in arguments}

        # A chunk holds its margins, and then a column for each feature.
        def fill(start: int, stop: int, chunk: NDArray[np.uint8]) -> None:
            count = stop - start
            if margins is not None:
                chunk[: count * margin_bytes] = margins[start:stop].reshape(-1).view(np.uint8)
            staged = chunk[count * _padded(margin_bytes) :]
            frame = stager.bind({"staged": staged, "chunk_start": start, "chunk_rows": count})

            def work(first: int, last: int) -> None:
                frame.bind({"start": start + first, "stop": start + last}).run()

            run_in_chunks(work, count, max(_STAGED_ROWS, _THREAD_VALUES // (width + 1)), threads)

        def compute(count: int, queue: Queue, chunk: int, answers: Sequence[int]) -> None:
            matrix = {
                "matrix": chunk + count * _padded(margin_bytes),
                "row_stride": 1,
                "column_stride": count,
            }
            given = {"has_margins": margins is not None, "margins": chunk, "out": answers[0]}
            self.packed.launch(queue, {**matrix, **given, **rounds}, count)

        row_bytes = _padded(margin_bytes) + feature_bytes
        step = chunk_rows(rows, rows * row_bytes + out.nbytes)

        def chunk(start: int) -> Chunk:
            stop = min(start + step, rows)
            work = partial(fill, start, stop), partial(compute, stop - start)
            return Chunk((stop - start) * row_bytes, *work, [out[start:stop]])

        stream_chunks(device, map(chunk, range(0, rows if out.size else 0, step)))


def _padded(size: int) -> int:
    """So that whatever follows is aligned."""
    return size + -size % I64.size


def _staging_function(source: Source, layout: Layout) -> ir.Function:
    b = Builder("stage")
    block = Block(b, Traversal(layout, Builder("none").finish(), {}, np.empty(0, np.int32), ""))
    stop, staged = b.scalar("stop"), b.array("staged", layout.column_type, writable=True)
    chunk_start, chunk_rows = b.scalar("chunk_start"), b.scalar("chunk_rows")
    with b.loop(b.scalar("start"), stop, layout.block_rows, name="first") as first:
        rows = (stop - first).min(layout.block_rows)
        source.emit(b, block, first, rows)
        with b.loop(0, block.size("n_columns"), name="slot") as slot:
            column = block.columns.view(slot * layout.stride)
            target = staged.view(slot * chunk_rows + first - chunk_start)
            with b.loop(0, rows, name="row", parallel=True) as row:
                target[row] = column[row]
    return b.finish()
