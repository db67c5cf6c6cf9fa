"""The results as Markdown tables, next to the paper's figures."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import permutations
from statistics import fmean

from mfn3d.networks.names import NETWORK_TITLES, NetworkName
from mfn3d.reproduction.plan import COLUMNS, TABLES, Table, get_published_scores
from mfn3d.reproduction.results import TableResults


def compute_table_rows(results: TableResults) -> dict[str, dict[NetworkName, float]]:
    """Each network's mean score, by row title."""
    scores: dict[str, dict[NetworkName, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in results.runs.values():
        for row, score in run.measurement.scores.items():
            scores[row][run.network].append(score)
    return {row: {name: fmean(values) for name, values in cells.items()} for row, cells in scores.items()}


def format_markdown(tables: Mapping[Table, TableResults]) -> str:
    """The report, with a section for each of `tables`."""
    sections = [_format_section(table, tables[table]) for table in TABLES if table in tables]
    return "\n".join(["# Multiplicative Filter Networks, reproduced by mfn3d\n", *sections])


def _format_section(table: Table, results: TableResults) -> str:
    runs = results.runs.values()
    names = [name for name in COLUMNS if any(run.network == name for run in runs)]
    titles = [NETWORK_TITLES[name] for name in names]
    lines = [_format_row("", titles), _format_row("---", ["---"] * len(names))]
    comparisons = []
    for row, scores in compute_table_rows(results).items():
        cells = dict.fromkeys(names, "")
        for run in runs:
            if row in run.measurement.scores:
                parameter_count = run.measurement.size.parameter_count
                cells[run.network] = f"{_format_score(row, scores[run.network])} ({parameter_count:,})"
        lines.append(_format_row(row, cells.values()))
        if published := get_published_scores(row):
            lines.append(_format_row("in the paper", [_format_score(row, published[name]) for name in names]))
            comparisons.append(f"- {row}: {_compare_rankings(row, scores, published)}")
    inputs = ", ".join(results.provenance.inputs) or "sample data"
    caption = (
        f"At {results.provenance.scale} scale, on {inputs}. "
        f"Parameter counts are in parentheses; `{table}.json` has the settings."
    )
    figure = f"\n![{table}]({table}.png)\n"
    return "\n".join([f"## {table.title()}", "", caption, "", *lines, "", *comparisons, figure])


def _compare_rankings(row: str, scores: dict[NetworkName, float], published: dict[NetworkName, float]) -> str:
    """Name each pair of networks whose order is the reverse of the paper's."""
    sign = 1 if _is_psnr(row) else -1
    reversals = []
    for a, b in permutations(scores, 2):
        if sign * scores[a] > sign * scores[b] and sign * published[a] < sign * published[b]:
            reversals.append(f"{NETWORK_TITLES[a]} is ahead of {NETWORK_TITLES[b]}")
    return f"unlike in the paper, {'; '.join(reversals)}." if reversals else "the order is the paper's."


def _is_psnr(row: str) -> bool:
    return row.endswith("dB")


def _format_score(row: str, score: float) -> str:
    if _is_psnr(row):
        return f"{score:.2f}"
    return f"{score:,.0f}" if score >= 100 else f"{score:#.3g}"


def _format_row(title: str, cells: Iterable[str]) -> str:
    return f"| {title} | {' | '.join(cells)} |"
