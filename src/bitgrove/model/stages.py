"""The text of a scorer's program at each stage of compilation."""

from bitgrove.dataflow.printer import print_graph
from bitgrove.scorer import Scorer
from bitgrove.scoring import scoring_graph
from bitgrove.targets.cpu.target import STAGES, check_stage
from bitgrove.targets.passes import DATAFLOW_PASSES

# How many dataflow passes have run at each stage. For a repeated pass, its last run counts.
_GRAPH_STAGES = {
    "trace": 0,
    **{each.name: count for count, each in enumerate(DATAFLOW_PASSES, 1)},
    "dataflow": len(DATAFLOW_PASSES),
}


def explain(scorer: Scorer, stage: str, rows: int, threads: int) -> str:
    check_stage(stage, ("plan", *_GRAPH_STAGES, *STAGES, "html"))
    if stage == "html":
        from bitgrove.program.report import html_report

        plan = scorer.planner.explain(rows, threads)
        function = scorer.function(scorer.planner.plan(rows))
        graph = scoring_graph(scorer.source, scorer.link)
        return html_report("A forest, compiled", plan, graph, [function], scorer.compiler)
    if stage == "plan":
        return scorer.planner.explain(rows, threads)
    if stage in _GRAPH_STAGES:
        passes = DATAFLOW_PASSES[: _GRAPH_STAGES[stage]]
        graph = scoring_graph(scorer.source, scorer.link)
        return print_graph(scorer.compiler.driver().run(passes, graph))
    return scorer.compiler.explain(scorer.function(scorer.planner.plan(rows)), stage)
