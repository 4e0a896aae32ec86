"""The report's markup. It has no script, and every piece of text in it is escaped."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from importlib import resources

from bitgrove.loops.driver import Report
from bitgrove.program.report.changes import Run, changes

_PAGE = """\
<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{style}</style>
<nav>
<label><input type="checkbox" id="brief"> Only what changed</label>
{links}
</nav>
<main>
{sections}
</main>
</html>
"""


@dataclass(frozen=True)
class History:
    """A graph or a function, before the passes and after each."""

    name: str
    start: str
    reports: Sequence[Report]


def render(
    title: str, target: str, plan: str, histories: Sequence[History], listings: Mapping[str, str]
) -> str:
    links, sections = [_link("overview", "Plan and passes")], []
    for name, text in listings.items():
        links.append(_link(name.lower(), name))
        sections.append(_section(name.lower(), name, f"<pre>{escape(text)}</pre>"))
    for number, history in enumerate(histories):
        links.append(f"<h2>{escape(history.name)}</h2>")
        for link, section in _steps(f"f{number}", history):
            links.append(link)
            sections.append(section)
    overview = (
        f"<p>For {escape(target)}</p><h2>Plan</h2><pre class=card>{escape(plan)}</pre>"
        f"<h2>Passes</h2>{_totals(histories)}"
    )
    sections.append(_section("overview", title, overview))
    page = _PAGE.format(
        title=escape(title),
        style=(resources.files(__package__) / "page.css").read_text() + _highlight(links),
        links="\n".join(links),
        sections="\n".join(sections),
    )
    return page.encode(errors="replace").decode()  # a name may hold half a surrogate pair


def _highlight(links: Iterable[str]) -> str:
    """A rule that marks the link to the section on show, which no one selector can say."""
    anchors = re.findall(r'<a href="(#[\w-]+)"', "".join(links))
    selectors = [f'body:has({anchor}:target) [href="{anchor}"]' for anchor in anchors]
    selectors.append('body:not(:has(:target)) [href="#overview"]')
    return ",\n".join(selectors) + " { background: var(--chosen); font-weight: 600; }\n"


def _steps(stem: str, history: History) -> Iterable[tuple[str, str]]:
    """A link and a section for the start, and for each pass that changed something."""
    text, idle = history.start, []
    heading = f"{history.name} before any pass"
    yield _link(stem, "start"), _section(stem, heading, f"<pre>{escape(text)}</pre>")
    for number, report in enumerate(history.reports):
        if report.text is None or report.text == text:
            idle.append(report.name)
            continue
        runs, anchor = changes(text, report.text), f"{stem}-{number}"
        lines = {k: sum(len(r.lines) for r in runs if r.kind == k) for k in ("added", "removed")}
        sizes = f"<ins>+{lines['added']}</ins> <del>-{lines['removed']}</del>"
        notes = [f"{sizes} lines in {_time(report.seconds)}", _counters(report.counters)]
        notes += [f"Before it, {escape(', '.join(idle))} changed nothing"] * bool(idle)
        body = "".join(f"<p>{note}</p>" for note in notes if note)
        body += f"<pre class=diff>{''.join(map(_run, runs))}</pre>"
        heading = f"{history.name} after {report.name}"
        yield _link(anchor, report.name, sizes), _section(anchor, heading, body)
        text, idle = report.text, []


def _run(run: Run) -> str:
    sign = {"added": "+", "removed": "-"}.get(run.kind, " ")
    text = escape("".join(f"{sign} {line}\n" for line in run.lines))
    gap = f"<span class=gap>  {len(run.lines)} lines\n</span>" if run.kind == "far" else ""
    return f"<span class={run.kind}>{text}</span>{gap}"


def _totals(histories: Sequence[History]) -> str:
    by_pass: dict[str, list[Report]] = defaultdict(list)
    for history in histories:
        for report in history.reports:
            by_pass[report.name].append(report)
    seconds = {name: sum(each.seconds for each in runs) for name, runs in by_pass.items()}
    rows = ["<tr><th>Pass<th>Runs<th>Time<th><th>Counters"]
    for name, runs in by_pass.items():
        counters = sum((Counter(each.counters) for each in runs), Counter[str]())
        bar = (
            f'<div class=bar style="width:{8 * seconds[name] / max(seconds.values()):.1f}em"></div>'
        )
        cells = escape(name), len(runs), _time(seconds[name]), bar, _counters(counters)
        rows.append("<tr>" + "".join(f"<td>{cell}" for cell in cells))
    rows.append(f"<tr><th>All<td><th>{_time(sum(seconds.values()))}<td><td>")
    return f"<table>{''.join(rows)}</table>"


def _counters(counters: Mapping[str, int]) -> str:
    return escape(
        ", ".join(f"{name.replace('_', ' ')}: {n:,}" for name, n in counters.items() if n)
    )


def _time(seconds: float) -> str:
    return f"{seconds * 1e3:,.2f}&nbsp;ms"


def _link(anchor: str, name: str, markup: str = "") -> str:
    return f'<a href="#{anchor}">{escape(name)}<small>{markup}</small></a>'


def _section(anchor: str, heading: str, markup: str) -> str:
    return f'<section id="{anchor}"><h1>{escape(heading)}</h1>{markup}</section>'
