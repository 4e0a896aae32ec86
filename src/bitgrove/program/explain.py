"""The text of a compiled graph at each stage. It is for people, and may change."""

from bitgrove.dataflow.printer import print_graph
from bitgrove.program.compiled import Compiled, Count
from bitgrove.runtime.toolchain import LOCK
from bitgrove.targets.passes import DATAFLOW_PASSES
from bitgrove.targets.target import check_stage, up_to

_PASSES = [each.name for each in DATAFLOW_PASSES]
_STAGES = ("plan", "trace", *_PASSES, "dataflow", "schedule")


def explain(compiled: Compiled, stage: str, count: Count, threads: int, title: str) -> str:
    target = compiled.target
    check_stage(stage, (*_STAGES, *target.stages, "html"))
    with LOCK:
        if stage == "plan":
            planners = compiled.planners.items()
            plans = [planner.explain(count(node.rows), threads) for node, planner in planners]
            return "\n".join(plans) or "there is no forest"
        if stage == "schedule":
            return str(compiled.schedule)
        if stage in ("trace", "dataflow"):
            return print_graph(compiled.traced if stage == "trace" else compiled.graph)
        if stage in _PASSES:
            return print_graph(
                compiled.driver().run(up_to(stage, DATAFLOW_PASSES), compiled.traced)
            )
        phases = compiled.lower(compiled.plans(count)).phases
        functions = [r.function for phase in phases for r in phase.routines if not r.on_host]
        if stage != "html":
            return "\n\n".join(target.explain(function, stage) for function in functions)
        from bitgrove.program.report import html_report

        overview = [explain(compiled, x, count, threads, title) for x in ("plan", "schedule")]
        return html_report(title, "\n\n".join(overview), compiled, functions)
