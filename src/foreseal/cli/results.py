"""A result on the terminal: the verdict and why, then the figures behind it."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from foreseal.cli.terminal import bullets, say, table
from foreseal.cli.verbs import Output
from foreseal.errors import first_few
from foreseal.words import MET_EVERY_RULE, count, no_verdict, when

if TYPE_CHECKING:
    from foreseal.evaluators.shared.board import Board
    from foreseal.records import Keyed
    from foreseal.report.result import CountedVerdicts, Result, SiblingStudy
    from foreseal.report.result_summary import ResultSummary
    from foreseal.study.counts import Count
    from foreseal.study.findings import ScoreRow

_MOST_SERIES = 60
_MOST_ROWS = 40
_MOST_REASONS = 6
_ATTEMPTS = ("model", "scored", "failed", "abstained", "missing", "ineligible")


def result_output(result: "Result") -> Output:
    return Output(result.keyed(), lambda: show_result(result))


def show_counts(counts: "Sequence[Count] | None", indent: str = "") -> None:
    for one in counts or ():
        first, *rest = one.lines()
        say(indent + first, *(f"{indent}  - {line}" for line in rest))


def show_results(
    results: Sequence["ResultSummary"], indent: str = "", *, briefly: bool = False
) -> None:
    """List results with their estimates and reasons. Interim ones that read alike share a line."""

    def alike(result: "ResultSummary") -> object:
        if result.verdicts or not result.interim:
            return result.digest
        return result.version, standing_in_words(result), result.reasons

    for _, group in groupby(results, alike):
        *earlier, last = group
        found, name = verdicts_in_words(last), last.digest[:12]
        if earlier:
            found = count(len(earlier) + 1, "interim result")
            name = f"from {when(earlier[0].recorded_at)}; the last is {name}"
        if last.registered:
            name += ", registered"
        say(f"{indent}{last.version}  {standing_in_words(last)}  {found}  ({name})")
        if not briefly:
            estimates = [f"{one.candidate}, {one}" for one in last.estimates]
            say(*first_few(estimates, _MOST_REASONS))
            bullets(last.reasons)


def _verdict_in_words(result: "Result | ResultSummary", model: str) -> str:
    remark = f" ({MET_EVERY_RULE})" if model in result.met_every_rule else ""
    return f"{model}: {result.verdicts[model]}{remark}"


def verdicts_in_words(result: "ResultSummary") -> str:
    each = (_verdict_in_words(result, model) for model in result.verdicts)
    return ", ".join(each) or no_verdict(result.interim)


def _counts_in_words(result: "CountedVerdicts") -> str:
    each = (f"{verdict}: {amount}" for verdict, amount in result.verdicts.items())
    remark = ", which may have met every rule" if result.may_have_met_every_rule else ""
    return ", ".join(each) + remark or no_verdict(result.interim is True)


def standing_in_words(result: "Result | ResultSummary") -> str:
    now, then = result.standing, result.standing_when_recorded
    return str(now) if now == then else f"{now} ({then} when recorded)"


def show_result(result: "Result") -> None:
    heading = f"{result.study} {result.version}: {standing_in_words(result)}"
    # A rehearsal and training scores are not of the plan's outcomes, so they have no timing.
    if result.digest:
        heading += ", prospective" if result.prospective else ", retrospective"
    say(f"{heading}, interim" if result.interim else heading)
    bullets([*result.reasons, *result.declared.sentences()])
    if registered := result.registered_instead:
        say("", f"This is not the registered result. {_command('show', result, registered)} gives:")
        show_results([registered])
    _verdicts(result)
    if result.notes:
        say("", *result.notes)
    if result.aim.units:
        say("", result.aim.units)
    if result.leaderboard:
        _leaderboard(result.leaderboard)
    whole = [row for row in result.attempts if row.is_pooled]
    _pooled("Attempts", _ATTEMPTS, whole, len(result.attempts))
    _scores("pooled", result, result.scores)
    if not whole:
        _by_stratum(result)
    _by_series(result)
    _tests(result)
    _others(result)
    if result.digest:
        say("", *_whereabouts(result), result.receipt)


def _command(verb: str, shown: "Result", named: "Result | ResultSummary") -> str:
    return f"`foreseal {verb} {shown.study} --result {str(named.digest)[:12]}`"


def _whereabouts(result: "Result") -> Iterator[str]:
    """Say where the rows are that the terminal leaves out."""
    withheld = result.withheld
    if withheld and not withheld.complete:
        yield f"Figures in {withheld.counted(here=True)} are withheld. {withheld.reason}"
        yield withheld.remedy
        return
    export = "`foreseal export`"
    if result.digest != result.registered_result or result.reasons:
        export = _command("export", result, result)
    yield f"--json and {export} have every row."
    if withheld:
        yield (
            f"Figures in {withheld.counted()} count as data, so the registry, the report and a "
            "bundle without --with-data leave them out."
        )
    if withheld and withheld.rescored:
        yield (
            f"The tables of {len(withheld.rescored):,} earlier cutoff(s) are elsewhere, so their "
            "rows were computed again from a later vintage."
        )


def _verdicts(result: "Result") -> None:
    for model, verdict in result.verdicts.items():
        say("", _verdict_in_words(result, model))
        why = [r.sentence for r in result.rules if r.candidate == model and r.leads_to == verdict]
        say(*first_few(why, _MOST_REASONS))


def _leaderboard(board: "Board") -> None:
    if board.ranked:
        say("", f"Leaderboard. {board.caption}")
        rows = ([row.rank, row.model, *row.scores.values(), row.n] for row in board.ranked)
        table(("rank", "model", *board.columns, "n"), rows)
    if board.apart:
        say("", f"Not ranked. {board.why_apart}")
        rows = ([row.share, row.model, *row.scores.values(), row.n] for row in board.apart)
        table(("share", "model", *board.columns, "n"), rows)


def _pooled(title: str, columns: Sequence[str], rows: Sequence["Keyed"], total: int) -> None:
    if shown := rows[:_MOST_ROWS]:
        partly = f"{title} (pooled: {len(shown)} of {total:,} rows)"
        say("", title if len(shown) == total else partly)
        table(columns, ([row[column] for column in columns] for row in shown))


def _tests(result: "Result") -> None:
    tests = [test for test in result.tests if test.is_pooled]
    columns = ["candidate", "comparator", "metric"]
    if any(test.margin for test in tests):
        columns += ["claim", "margin"]
    columns += ["estimate", "ci", "p", "p_adjusted"]
    columns.append("outcome" if all(test.get("outcome") for test in tests) else "status")
    _pooled("Tests", columns, tests, len(result.tests))


def _by_stratum(result: "Result") -> None:
    """Show a result that pools nothing, as the periods of an event study's training data do."""
    from msgspec.structs import replace

    from foreseal.study.score_table import heads

    for stratum in dict.fromkeys(row.stratum for row in result.attempts):
        attempts = [row for row in result.attempts if row.stratum == stratum]
        _pooled(f"Attempts ({stratum})", _ATTEMPTS, attempts, len(attempts))
        own = (row for row in heads(result.scores) if row.stratum == stratum)
        _scores(str(stratum), result, [replace(row, stratum=None) for row in own])


def _scores(scope: str, result: "Result", scores: "Sequence[ScoreRow]") -> None:
    from foreseal.report.highlights import latest_scores

    values = {(r.model, r.metric): r.value for r in latest_scores(scores)}
    if not values:
        return
    models = list(dict.fromkeys(model for model, _ in values))
    metrics = list(dict.fromkeys(m for _, m in values if m not in result.aim.minor))
    say("", f"Scores ({scope})")
    if len(models) < len(metrics):
        rows = ([metric, *(values.get((m, metric)) for m in models)] for metric in metrics)
        table(("metric", *models), rows)
    else:
        rows = ([model, *(values.get((model, m)) for m in metrics)] for model in models)
        table(("model", *metrics), rows)


def _by_series(result: "Result") -> None:
    from foreseal.study.score_table import blocks_of

    for metric in result.aim.by_series:
        blocks = [
            b for b in blocks_of(result.scores) if b.head.metric == metric and b.head.is_pooled
        ]
        by_series: dict[str, dict[str, float | None]] = {}
        for row in (row for block in blocks for row in block.rows(1, 1 + _MOST_SERIES)):
            by_series.setdefault(str(row.series), {})[row.model] = row.value
        if by_series:
            models, total = [block.head.model for block in blocks], blocks[0].width
            partly = f" (the first {len(by_series)} of {total:,})" if total > len(by_series) else ""
            say("", f"{metric} by series{partly}")
            rows = ([name, *map(own.get, models)] for name, own in by_series.items())
            table(("series", *models), rows)


def _others(result: "Result") -> None:
    if others := [one for one in result.other_results if one.digest != result.registered_result]:
        say("", "Other results of this study")
        show_results(others)
    if result.scored_on_these_items:
        say("", str(result.scored_on_these_items))
    say(*map(sibling_in_words, result.same_outcomes))


def sibling_in_words(sibling: "SiblingStudy") -> str:
    found = (f"{one.standing}, {_counts_in_words(one)}" for one in sibling.results)
    results = "; ".join(dict.fromkeys(found)) or "no result"
    return f"On the same outcomes: {sibling.study} {sibling.version} ({results})"
