"""A study's leaderboard as tables: on the page, and in the layout that hubs publish."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from msgspec import Struct

from foreseal.evaluators.shared.board import Board, BoardRow
from foreseal.evaluators.shared.figures import Cell, Section, Shown, Table, Weight
from foreseal.evaluators.shared.ranking import RELATIVE
from foreseal.report.axes import Axis
from foreseal.words import number

_HUB_COLUMNS = (
    "relative_wis",
    "wis",
    "relative_ae_median",
    "ae_median",
    "coverage_50",
    "coverage_95",
)
_LEADERS, _MOST_NAMED, _MOST_OPEN = 5, 3, 60
_LONGEST_BAR = 3
_WHY_WITHHELD = (
    "A model's own means are withheld if they could give an outcome away, as when it skipped just "
    "a few forecasts. The organisers have them."
)


@dataclass(frozen=True)
class Leaders:
    """The part of a leaderboard that fits on the first screen."""

    board: Board
    rows: list[BoardRow]
    scale: Axis
    """For bars of the deciding score, on which the baseline has 1."""
    roles: dict[str, str]
    after_gap: set[str]
    """The models before which others are left out."""


class HubScore(Struct):
    """A row of the scores that a hubverse dashboard publishes."""

    model_id: str
    wis_scaled_relative_skill: float | None
    wis: float | None
    ae_median_scaled_relative_skill: float | None
    ae_median: float | None
    interval_coverage_50: float | None
    interval_coverage_95: float | None
    n: int


def hub_scores(board: Board | None) -> list[HubScore]:
    """Return a row for each model that scored anything, if the study has a relative WIS."""
    if board is None or _HUB_COLUMNS[0] not in board.columns:
        return []
    rows = sorted((row for row in board.ranked + board.apart if row.n), key=lambda row: row.model)
    return [_hub_score(row) for row in rows]


def _hub_score(row: BoardRow) -> HubScore:
    relative, wis, relative_error, error, half, most = map(row.scores.get, _HUB_COLUMNS)
    return HubScore(row.model, relative, wis, relative_error, error, half, most, row.n)


def leaders(board: Board, candidates: Sequence[str]) -> Leaders:
    """Return the best few models, and the baseline and a few candidates wherever they stand."""
    roles = dict.fromkeys(candidates, "candidate") if len(candidates) <= _MOST_NAMED else {}
    roles[board.baseline] = "baseline"
    every = board.ranked + board.apart
    best = min(_LEADERS, len(board.ranked))
    places = [place for place, row in enumerate(every) if place < best or row.model in roles]
    rows = [every[place] for place in places]
    longest = max([1, *(row.scores[board.columns[0]] or 0 for row in rows)])
    return Leaders(
        board,
        rows=rows,
        scale=Axis("", 0, min(longest, _LONGEST_BAR), ()),
        roles=roles,
        after_gap={every[place].model for last, place in pairwise(places) if place > last + 1},
    )


def board_tables(board: Board | None) -> list[Table]:
    """Return the page's table of ranked models, and that of the others, where there are any."""
    if board is None:
        return []

    parts = (
        ("Leaderboard", board.ranked, board.caption, _MOST_OPEN),
        ("Not ranked", board.apart, board.why_apart, _LEADERS),
    )
    return [
        _table(board, title, rows, remark, Shown.OPEN if len(rows) <= most_open else Shown.FOLDED)
        for title, rows, remark, most_open in parts
        if rows
    ]


def _table(board: Board, title: str, rows: Sequence[BoardRow], remark: str, shown: Shown) -> Table:
    """Lead with the relative scores, which stay public where a model's own means do not."""
    given = [name for name in board.columns if any(row.scores[name] is not None for row in rows)]
    relative = [name for name in given if name.startswith(RELATIVE)]
    means = [name for name in given if name not in relative]
    withheld = {row.model for row in rows if row.n and all(row.scores[m] is None for m in means)}
    if withheld:
        remark += f" {_WHY_WITHHELD}"

    def cells(row: BoardRow) -> list[Cell]:
        own = [Cell(number(row.scores[name])) for name in means]
        if own and row.model in withheld:
            own = [Cell("withheld", weight=Weight.QUIET, columns=len(own))]
        first = (row.rank, *(row.scores[name] for name in relative))
        leading = [Cell(row.model), *(Cell(number(one)) for one in first)]
        return [*leading, *own, Cell(number(row.n)), Cell(row.share)]

    return Table(
        Section.SCORES,
        title,
        [cells(row) for row in rows],
        text_headers=("Model",),
        number_headers=("Rank", *relative, *means, "n", "Share"),
        remark=remark,
        shown=shown,
    )
