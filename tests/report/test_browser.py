"""The page in headless Chromium: at desktop and phone width, in both themes, and on paper."""

import json
import re
import shutil
import tomllib

import polars as pl
import pytest
from support import items, needs
from support.authority import tool
from support.browser import DESKTOP, PHONE, Tab
from support.gallery import MANY_TESTS

import foreseal

NARROW = (360, 740)
KINDS = ("command", "detectors", "classifiers", "panel", "league")
STATES = ("prospective", "interim", "sealed", "negative", "superseded")
SOUND = {"overflow": 0, "cut": 0, "dead": []}
LAYOUT = """(unfold(), {
  overflow: document.documentElement.scrollWidth - innerWidth,
  cut: all("svg text").filter(text => box(text).x < 0 || box(text).right > innerWidth).length,
  dead: all("a").map(link => link.getAttribute("href")).filter(id => !one(id)),
})"""
# Each pair of a colour and what lies behind it, for text and for the marks of plots.
COLOURS = """(() => {
  const behind = part => {
    const colour = getComputedStyle(part).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(part.parentElement) : colour;
  };
  const pairs = (parts, key) => [...new Set(parts.map(part =>
    getComputedStyle(part)[key] + "|" + behind(part)))];
  const worded = all("body *").filter(part =>
    shown(part) && [...part.childNodes].some(node => node.nodeType === 3 && node.data.trim()));
  return {
    paper: behind(document.body),
    text: [...pairs(worded.filter(part => !part.closest("svg")), "color"),
           ...pairs(all("svg text"), "fill")],
    marks: [...pairs(all(".row line, .unmet, .chart path:not(.faint, .in-use, .off)"), "stroke"),
            ...pairs(all("circle:not(.unmet), .in-use, .off, .detected, .false"), "fill")],
  };
})()"""
# Where each model's diamond stands in a chart, as shares of its axes.
DIAMONDS = """all(".chart").slice(0, 2).map(chart => {
  const area = box(chart.querySelector(".area"));
  return Object.fromEntries(all(".area .in-use", chart).map(mark => {
    const {x, y, width, height} = box(mark);
    return [mark.textContent.split(",")[0],
            [(x + width / 2 - area.x) / area.width, (area.bottom - y - height / 2) / area.height]];
  }));
})"""


def luminance(colour):
    """As WCAG 2 defines it."""
    channels = [int(part) / 255 for part in re.fullmatch(r"rgb\((.*)\)", colour)[1].split(",")]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def below(least, pairs):
    """Return the pairs of colours whose contrast is under `least`."""
    ends = {pair: sorted(map(luminance, pair.split("|"))) for pair in pairs}
    return [pair for pair, (dark, light) in ends.items() if (light + 0.05) / (dark + 0.05) < least]


def assert_sound(tab, page):
    """The page fits a desktop and a phone, can be read in both themes, and loads nothing."""
    tab.open(page)
    for size, theme in ((DESKTOP, "light"), (NARROW, "dark")):
        assert tab.view(size, theme)(LAYOUT) == SOUND
        colours = tab(COLOURS)
        assert (luminance(colours["paper"]) < 0.02) == (theme == "dark")
        assert len(colours["text"]) > 3
        assert below(4.5, colours["text"]) == below(3, colours["marks"]) == []
    assert tab.requests == tab.complaints == []


def test_each_kind_of_study_has_a_sound_page(tab, pages, subtests):
    for name in (*KINDS, *STATES):
        with subtests.test(name):
            assert_sound(tab, pages[name])


def test_it_fits_a_desktop_and_a_phone(tab, season, pages):
    assert_sound(tab, season.page)
    tab.open(season.page)
    assert tab("Math.max(...all('h1, .claim, .answers > section').map(e => box(e).bottom))") <= 800
    (new, floor, zero), (poor, _, poor_zero) = tab("""all("header .row > svg:has(.floor)").map(
        row => ["circle", ".floor", ".zero"].map(name => box(row.querySelector(name)).x))""")
    assert new < floor < zero
    assert poor_zero < poor

    tab.open(pages["large_family"], NARROW)
    assert tab("document.documentElement.scrollHeight") < 16 * NARROW[1]
    assert tab("new Set(all('#family .id').map(e => e.firstChild.data.trim())).size") == MANY_TESTS
    assert tab("Math.max(...all('#family tbody').map(body => body.rows.length))") <= 100
    assert "7 tests: the analysis did not report it" in pages["large_family"]
    tab.page.fill("#family input", "subgroup-4321")
    assert tab("all('#family .folds .id').filter(shown).map(e => e.firstChild.data.trim())") == [
        "subgroup-4321"
    ]
    assert tab("document.documentElement.scrollWidth") == NARROW[0]


def test_a_phone_shows_the_standing_that_holds_today(tab, pages):
    tab.open(pages["superseded"], PHONE)
    tags = tab("all('.results .tag').map(tag => [tag.innerText, shown(tag), box(tag).right])")
    assert [(word, seen) for word, seen, _ in tags] == [("exploratory", True)] * 2
    assert all(right <= PHONE[0] for _, _, right in tags)
    assert tab("all('.deviations td').every(cell => box(cell).right <= innerWidth)")
    green = tab.open(pages["command"])("getComputedStyle(one('#family .mark')).color")
    assert tab.open(pages["superseded"])("getComputedStyle(one('#family .mark')).color") != green


def test_a_hub_leads_with_its_leaderboard(tab, pages):
    for size in (DESKTOP, PHONE):
        seen = tab.open(pages["league"], size).first_screen()
        assert re.search("Leaderboard .* 1 team-00 .* 9 a candidate .* 22 base baseline", seen)


def test_a_real_hub_that_tests_every_team_stays_short(tab, tmp_path):
    data = needs.shared("data/hub-national")
    published = pl.read_csv(data / "published-scores.csv").sort("wis_scaled_relative_skill")
    regulars = published.filter(pl.col("n") >= 0.75 * pl.col("n").max())["model_id"].to_list()
    plan = tomllib.loads(needs.shared("studies/open-hub.toml").read_text())
    plan["candidates"]["models"] = [m for m in published["model_id"] if m != "FluSight-baseline"]
    plan["protocol"]["bootstrap"]["replicates"] = 200
    plan["protocol"]["decision"] |= {"min_pairs": 4, "min_blocks": 2}
    (tmp_path / "study.json").write_text(json.dumps(plan, default=str))
    shutil.copyfile(data / "oracle-output.csv", tmp_path / "oracle-output.csv")
    project = foreseal.Project(tmp_path / "registry", notify=print)
    project.register(tmp_path / "study.json", yes=True)
    project.submit("open-season", data / "model-output.parquet")
    project.run("open-season", yes=True)

    tab.open(project.report("open-season"))
    leaders = " .*".join(f"{rank} {model}" for rank, model in enumerate(regulars[:5], 1))
    for size in (PHONE, DESKTOP):
        assert re.search(f"Leaderboard .*{leaders}", tab.view(size).first_screen())
    assert len(tab("document.body.innerText").split()) < 4000
    board = tab("all('tr', one('#scores table')).map(row => row.innerText).join(' ')")
    assert "withheld" in board
    assert "\N{EN DASH}" not in board
    names = "header .row .name, .chart .legend span:has(path:not(.faint))"
    named = set(tab(f"all('{names}').map(name => name.innerText)"))
    assert len(named) >= 10
    assert named <= {*regulars}


def test_a_long_season_folds_all_its_rounds_but_the_latest(tab, pages):
    seen = tab.open(pages["interim"])("one('#timeline').innerText")
    assert "1 submission, 4 vintages, 4 scheduled looks and 4 interim results" in seen
    assert seen.count("Recorded a result") == 1
    assert tab("(unfold(), one('#timeline').innerText)").count("Recorded a result") == 5


def test_a_long_table_is_filtered_and_keeps_its_header(tab, pages):
    rows = "all('tbody tr', one('#scores table')).filter(shown).map(row => row.cells[0].innerText)"
    tab.open(pages["league"])
    assert tab("all('#family input, #rules input').length") == 0
    tab.page.locator("#scores input").first.fill("TEAM-1")
    assert sorted(tab(rows)) == [f"team-{number}" for number in range(10, 20)]
    assert tab("one('#scores output').value") == "10 of 30 rows"
    tab.page.locator("#scores input").first.fill("")
    assert len(tab(rows)) == 30

    for size in (DESKTOP, PHONE):
        header, first_row, on_top = tab.view(size)("""(() => {
          const table = one("#scores table"), header = table.querySelector("th");
          const scrolls = table.parentElement.scrollWidth > table.parentElement.clientWidth;
          table.parentElement.scrollIntoView();
          (scrolls ? table.parentElement : window).scrollBy(200, 300);
          const {x, y, bottom} = box(header);
          return [bottom, box(table.rows[1]).bottom, document.elementFromPoint(x + 3, y + 3)
            === header];
        })()""")
        assert first_row < header < 120
        assert on_top


def test_the_page_is_whole_without_its_script_and_runs_no_other(tab, pages, tmp_path):
    with_script = tab.open(pages["league"])("document.body.innerText")
    plain = Tab(tab.browser, tmp_path, scripts=False).open(pages["league"])
    assert plain("all('input').length") == 0
    assert (
        plain("document.body.innerText").split() == with_script.replace("Filter rows", "").split()
    )
    plain.page.close()

    tab.open(pages["command"].replace("</main>", "<script>document.title = 'ran'</script></main>"))
    assert tab("document.title") != "ran"
    assert "Content Security Policy" in tab.complaints[0]


def test_marks_tell_better_from_worse_in_words_and_signs(tab, season):
    marks = tab.open(season.page)("""all("#family .id").map(cell => {
      const mark = cell.querySelector(".mark");
      return [cell.firstChild.data.split("/")[0], mark.innerText,
              getComputedStyle(mark, "::before").content[1]];
    })""")
    assert {*map(tuple, marks)} == {("new", "better", "✓"), ("poor", "worse", "✗")}


def test_one_wild_model_flattens_no_plot(tab, pages):
    tab.open(pages["negative"])
    widths = tab("all('#plots .forest:first-of-type .whisker').map(line => box(line).width)")
    assert len(widths) == 6
    assert min(widths) > 40
    assert "On a wider scale: wild" in " ".join(tab("one('#plots .forest').innerText").split())
    heights = tab("""Object.fromEntries(all(".area svg path:has(title)").map(line =>
        [line.textContent, box(line).height]))""")
    assert min(heights["new"], heights["old"]) > 20
    assert "wild, off the axis" in tab("one('.chart .legend').innerText")


def test_curves_mark_the_threshold_in_use(tab, pages):
    labels, predictions = items.binary(items=600)
    truth = labels["label"].to_numpy() == 1
    roc, precision_recall = tab.open(pages["classifiers"])(DIAMONDS)
    for model in ("new", "old"):
        alarms = predictions.filter(model=model)["score"].to_numpy() >= 0.5
        recall = alarms[truth].mean()
        # The counts are rounded to tens.
        assert roc[model] == pytest.approx([alarms[~truth].mean(), recall], abs=0.02)
        assert precision_recall[model] == pytest.approx([recall, truth[alarms].mean()], abs=0.02)

    roc, precision_recall = tab.open(pages["detectors"])(DIAMONDS)
    result = foreseal.Project(pages.folder / "detectors/registry").show("alarms")
    scores = {(row.model, row.metric): row.value for row in result.scores if row.is_pooled}
    for model in ("new", "old"):
        false, recall, precision = (
            scores[model, name] for name in ("false_alarm_rate", "recall", "precision")
        )
        assert roc[model] == pytest.approx([false, recall], abs=0.005)
        assert precision_recall[model] == pytest.approx([recall, precision], abs=0.005)


def test_the_event_timeline_can_be_read_off_its_axes(tab, pages):
    strips = tab.open(pages["detectors"])("""all(".strip").map(strip => ({
      counts: all(".counts text", strip).map(text => Number(text.textContent)),
      lines: all(".counts line", strip).map(line => box(line).y),
      bars: box(strip.querySelector(".missed")),
      path: strip.querySelector(".missed").getAttribute("d"),
      dates: all(".ticks text", strip).map(text => text.textContent),
    }))""")
    assert len(strips) == 2
    for strip in strips:
        assert strip["counts"][:2] == [max(map(int, re.findall(r"v-(\d+)", strip["path"]))), 0]
        ends = [strip["bars"]["top"], strip["bars"]["bottom"]]
        assert ends == pytest.approx(strip["lines"][:2], abs=1)
        assert strip["dates"][0] == "2021-02-10"


@pytest.mark.parametrize("size", [DESKTOP, PHONE])
def test_focus_and_headings_never_hide_under_the_menu(tab, pages, size):
    tab.open(pages["league"], size)
    hidden = tab("""all("main :is(summary, input, a)").filter(shown).filter(part => {
      scrollBy(0, box(part).top - 4);
      part.focus();
      return box(part).top < box(one("nav")).bottom;
    }).map(part => part.outerHTML)""")
    assert hidden == []
    gaps = tab("""all("nav a").map(link => {
      link.click();
      return box(one(link.hash + " h2")).top - box(one("nav")).bottom;
    })""")
    assert min(gaps) >= 0
    assert gaps[0] < 40


def test_on_paper_the_folds_are_open_and_the_theme_is_light(tab, season, tmp_path):
    tab.open(season.page, theme="dark").page.pdf(path=tmp_path / "report.pdf", format="A4")
    printed = tool("pdftotext", tmp_path / "report.pdf", "-").decode()
    pages = [" ".join(page.split()) for page in printed.split("\f")]
    assert re.search("eligible for human review .* confirmatory", pages[0])
    assert "synthetic.parquet outcomes" in " ".join(pages)
    assert "Filter rows" not in printed
    assert len(pages) <= 12
    tab.page.emulate_media(media="print")
    paper = tab(COLOURS)["paper"]
    tab.page.emulate_media(media="null")
    assert luminance(paper) == pytest.approx(1)
