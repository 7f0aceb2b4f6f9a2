"""`unspool diff`, on made-up profiles whose truth is known, and on recordings."""

import random
import re
from collections import Counter
from collections.abc import Mapping
from math import comb
from pathlib import Path
from xml.etree import ElementTree

import pytest

from cases import CASES
from harness import Recorder, Word, unspool
from pprof_file import Builder
from programs import build

SVG = "{http://www.w3.org/2000/svg}"


def save(path: Path, counts: Mapping[str, int], period: int = 10**6, process: str = "app") -> Path:
    builder = Builder("samples/count", "cpu/nanoseconds")
    for stack, count in counts.items():
        builder.sample(stack.split(";"), count, count * period, labels={"process": process})
    return builder.save(path)


def pair(directory: Path, before: Mapping[str, int], after: Mapping[str, int]) -> list[Path]:
    return [save(directory / "before", before), save(directory / "after", after)]


def table(*arguments: Word) -> dict[str, list[str]]:
    """Each function's six figures."""
    lines = unspool("diff", *arguments).stdout.replace(" ms", "").splitlines()[5:]
    return {cells[6]: cells[:6] for cells in (line.split(maxsplit=6) for line in lines)}


def marked(*arguments: Word) -> set[str]:
    return {name for name, cells in table(*arguments).items() if "*" in cells[2] + cells[5]}


def boxes(*arguments: Word) -> dict[str, tuple[str, float]]:
    """By each box's tooltip, its hue and its width."""
    found = {}
    picture = ElementTree.fromstring(unspool("diff", "-f", "svg", *arguments).stdout)
    for box in picture.iter(SVG + "g"):
        red, _, blue = bytes.fromhex(box[1].attrib["fill"][1:])
        hue = "red" if red > blue + 30 else "blue" if blue > red + 30 else "grey"
        found[str(box[0].text).rpartition(" (")[0]] = hue, float(box[1].attrib["width"])
    return found


def draw(generator: random.Random, boost: float = 1) -> Counter[str]:
    """20,000 samples of 500 functions. `boost` multiplies the time of f20."""
    weights = [(boost if rank == 20 else 1) / rank for rank in range(1, 501)]
    stacks = [f"main;g{rank % 7};f{rank}" for rank in range(1, 501)]
    return Counter(generator.choices(stacks, weights, k=20000))


@pytest.mark.parametrize("mode", [[], ["--absolute"]])
def test_chance_alone_is_not_marked_but_a_regression_is(tmp_path: Path, mode: list[str]) -> None:
    generator = random.Random(1)
    strictest = [*mode, "--tolerance", "0"]
    alarms = [marked(*pair(tmp_path, draw(generator), draw(generator)), *strictest)
              for _ in range(15)]
    assert sum(map(bool, alarms)) <= 1
    assert marked(*pair(tmp_path, draw(generator), draw(generator, 2.5)), *mode) == {"f20"}


def test_shares_are_marked_where_fishers_test_says(tmp_path: Path) -> None:
    """Two functions make four tests, so the least p-value must be within 0.01 / 4."""
    def p_value(after: int) -> float:
        both = 20 + after
        return 2 * sum(comb(300, k) * comb(200, both - k)
                       for k in range(after, both + 1)) / comb(500, both)

    edge = next(after for after in range(30, 300) if p_value(after) <= 0.01 / 4)
    for after, expected in (edge - 1, set[str]()), (edge, {"a", "b"}):
        files = pair(tmp_path, {"a": 20, "b": 180}, {"a": after, "b": 300 - after})
        assert marked(*files, "--tolerance", 0) == expected


def test_time_is_marked_where_the_binomial_test_says(tmp_path: Path) -> None:
    """AFTER is sampled twice as fast, so by chance it gets two thirds of the samples."""
    def p_value(after: int) -> float:
        both = 30 + after
        return 2 * sum(comb(both, k) * 2.0**k for k in range(after, both + 1)) / 3.0**both

    edge = next(after for after in range(60, 300) if p_value(after) <= 0.01 / 2)
    for after, expected in (edge - 1, set[str]()), (edge, {"a"}):
        files = save(tmp_path / "1", {"a": 30}, 2000), save(tmp_path / "2", {"a": after}, 1000)
        assert marked(*files, "--absolute", "--tolerance", 0) == expected


def test_a_small_change_is_tolerated_however_sure(tmp_path: Path) -> None:
    files = pair(tmp_path, {"a": 10**9 + 1, "b": 10**9}, {"a": 10**9 + 1, "b": 105 * 10**7})
    assert marked(*files, "--absolute") == set()
    assert marked(*files, "--absolute", "--tolerance", 2) == {"b"}


def test_figures_one_sided_functions_and_colours(tmp_path: Path) -> None:
    files = (save(tmp_path / "1", {"main;walk;walk": 500, "main;old": 500}),
             save(tmp_path / "2", {"main;walk.isra.0;walk": 500, "main;new": 1500}, process="app2"))
    assert table(*files) == {
        "new (only after)": ["0.00%", "75.00%", "+75.00*", "0.00%", "75.00%", "+75.00*"],
        "old (only before)": ["50.00%", "0.00%", "-50.00*", "50.00%", "0.00%", "-50.00*"],
        "walk": ["50.00%", "25.00%", "-25.00*", "50.00%", "25.00%", "-25.00*"],
        "main": ["0.00%", "0.00%", "+0.00", "100.00%", "100.00%", "+0.00"]}
    assert table(*files, "-a")["walk"] == ["500.00", "500.00", "+0.00"] * 2
    assert table(*files, "-a")["main"][3:] == ["1000.00", "2000.00", "+1000.00*"]
    drawn = boxes(*files, "-a")
    assert {name: hue for name, (hue, _) in drawn.items()} == {
        "all": "red", "main": "red", "new": "red", "old": "blue", "walk": "grey"}
    assert drawn["old"][1] / drawn["all"][1] == pytest.approx(1 / 6, abs=0.01)
    assert "new has grown" in unspool("diff", "--check", *files, status=1).stderr
    unspool("diff", "--check", files[0], files[0])


def test_an_inlined_function_is_the_same_function(tmp_path: Path) -> None:
    builder = Builder()
    lines = (builder.function("leaf"), 1), (builder.function("main"), 2)
    builder.sample([builder.location(builder.mapping("/bin/other"), 1, *lines)], 50)
    rows = table(save(tmp_path / "1", {"main;leaf": 50}), builder.save(tmp_path / "2"))
    assert {name: cells[5] for name, cells in rows.items()} == {"leaf": "+0.00", "main": "+0.00"}


def test_samples_of_unequal_weight_are_not_tested(tmp_path: Path) -> None:
    for name, size in ("1", 100), ("2", 900000):
        builder = Builder("samples/count", "space/bytes")
        builder.sample(["a"], 1, size)
        builder.sample(["b"], 1, 5000)
        builder.save(tmp_path / name)
    out = unspool("diff", tmp_path / "1", tmp_path / "2", "--value", "space").stdout
    assert "needs samples of equal weight" in out and "*" not in out


def test_counts_in_periods_are_not_taken_for_millions(tmp_path: Path) -> None:
    for scale, expected in (1001001, set[str]()), (1000, {"a", "b"}):
        files = pair(tmp_path, {"main;a": 10 * scale, "main;b": 11 * scale},
                     {"main;a": 13 * scale, "main;b": 8 * scale})
        assert marked(*files) == expected


@pytest.mark.parametrize("form", ["table", "svg", "html"])
def test_hostile_names_stay_text(tmp_path: Path, form: str) -> None:
    builder = Builder()
    builder.sample([b"</script><b>;\n\x1b[2J\xff"], 9, labels={"process": "<b>\x1b"})
    path = builder.save(tmp_path / "<b>\x1b")
    out = unspool("diff", path, path, "-f", form).stdout
    assert r";\x0a\x1b[2J\xff" in out and not re.search("[\x1b\ufffd]", out)
    assert form == "table" or "<b>" not in out


def test_bad_input_names_the_cause_and_keeps_the_old_output(tmp_path: Path) -> None:
    good, output = save(tmp_path / "good", {"a": 1}), tmp_path / "out.html"
    output.write_text("old")
    (tmp_path / "cut").write_bytes(good.read_bytes()[:30])
    other = Builder("space/bytes")
    other.sample(["a"], 1)
    for bad, cause in [(tmp_path / "absent", "absent"), (tmp_path / "cut", "cut: "),
                       (save(tmp_path / "empty", {}), "empty: has no samples"),
                       (save(tmp_path / "minus", {"a": -1}), "minus: has negative"),
                       (other.save(tmp_path / "other"), "no value named samples")]:
        assert cause in unspool("diff", good, bad, "-o", output, status=1).stderr
    assert output.read_text() == "old"
    assert "two profiles" in unspool("diff", good, status=2).stderr
    assert "ending .png" in unspool("diff", good, good, "-o", "x.png", status=2).stderr


def test_recordings_show_only_a_planted_regression(record: Recorder, tmp_path: Path) -> None:
    program = build(tmp_path / "shares", f"-I{CASES}", "../e2e/top/shares")
    first, second, slower = (record.launched([program, 0.4, 30, right], "-F", 1999).profile
                             for right in (10, 10, 30))
    assert not marked(first, second) & {"left", "right", "work", "main"}
    assert re.fullmatch(r"\+.*\*", table(first, slower)["right"][5])


@pytest.mark.parametrize("thread", ["app;", ""])
def test_folded_stacks_beside_a_recording_and_each_other(thread: str, tmp_path: Path) -> None:
    recorded = save(tmp_path / "recorded", {"main;f": 700, "main;g": 300})
    same, other = tmp_path / "same", tmp_path / "other"
    same.write_text(f"{thread}main;f 700\r\n{thread}main;g 300\r\n")
    other.write_text(f"{thread}main;f 300\n{thread}main;g 700\n")
    assert set(table(recorded, same)) == {"main", "f", "g"}
    assert marked(recorded, same) == set()
    assert {hue for hue, _ in boxes(same, recorded).values()} == {"grey"}
    assert marked(other, recorded) == marked(same, other) == {"f", "g"}
