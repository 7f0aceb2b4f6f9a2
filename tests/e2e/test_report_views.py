"""`unspool report`: folded input, filters, the tree, the picture, speedscope and timelines."""

import gzip
import json
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import Recorder, unspool
from pprof_file import Builder
from test_report import VERSION_1, folded, go, needs_go

LINES = ["app;main;f(int, é) 3", "app;main;g_[j];h_[i];read_[k] 1"]
TEXT = "\n".join(LINES) + "\n"
SVG = "{http://www.w3.org/2000/svg}"
# Between two calm phases comes a spike, in a function and a thread with hostile names.
SPIKE = r"""
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>
#define BURN(ms) for (clock_t end = clock() + ms * 1000; clock() < end;) \
    for (volatile int i = 0; i < 100000; i++)
void spike(void) { BURN(150); }
void calm(void) { BURN(50); }
int main(void) {
    prctl(PR_SET_NAME, "</script>;\n\033\377");
    calm(); usleep(300000); spike(); usleep(300000); calm();
}
"""


@pytest.mark.parametrize("data", [
    TEXT.encode(), TEXT.rstrip().encode(), TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    TEXT.replace("\n", "\r").encode(), TEXT.encode("utf-16"), TEXT.encode("utf-16-be"),
    gzip.compress(TEXT.encode("utf-16"), mtime=0), f"\n# a note 5\n\n{TEXT} \n".encode(),
    TEXT.replace(" 3", "\t3.0 ").encode()], ids=range(9))
def test_folded_files_open_however_they_were_saved(data: bytes, tmp_path: Path) -> None:
    (tmp_path / "in").write_bytes(data)
    unspool("report", tmp_path / "in", "-o", tmp_path / "p.pb.gz")
    assert folded(tmp_path / "p.pb.gz") == LINES


def test_fractional_and_huge_counts_stay_exact(tmp_path: Path) -> None:
    for name, text in ("part", "a 0.25\nb 1.5e1"), ("whole", "a 2"), ("huge", f"a {2**63 - 1}"):
        (tmp_path / name).write_text(text)
    assert folded(tmp_path / "huge") == [f"a {2**63 - 1}"]
    for order in ("part", "whole"), ("whole", "part"):
        assert folded(*(tmp_path / name for name in order)) == ["a 2.25", "b 15"]


@pytest.mark.parametrize("text, cause", [
    ("a 1\r\n\r\na;b", "line 3: it ends in 'a;b'"), ("a 1\nb 1,234", "line 2: the count '1,234'"),
    ("a 1\nb 1e19", "line 2: with 1e19"), ("a 1 2\nb 3 4", "two numbers"),
    ("# nothing\n", "only blank lines"), ("hello", "neither pprof nor folded stacks: line 1")])
def test_bad_folded_files_name_the_cause(text: str, cause: str, tmp_path: Path) -> None:
    (tmp_path / "in").write_text(text)
    assert cause in unspool("report", tmp_path / "in", status=1).stderr


@pytest.mark.parametrize("options, total", [
    ("--process web", 3), ("--process postgres-background", 4), ("--thread io-*", 2),
    ("--pid 2,3", 12), ("--tid 11", 2), ("--cgroup /sys/fs/cgroup/a/", 7), ("--cgroup a/b", 4),
    ("--focus ^pa", 5), ("--ignore ^pa", 10), ("--focus parse --process web", 1), ("--pid 9", 0)])
def test_filters_choose_samples(options: str, total: int, tmp_path: Path) -> None:
    profile = Builder()
    for leaf, count, process, thread, pid, tid, cgroup in [
            ("parse", 1, "web", "web", 1, 1, "/a"), ("read", 2, "web", "io-1", 1, 11, "/a"),
            ("parse", 4, "postgres-backgr", "pg", 2, 2, "/a/b"), ("f", 8, "w", "w", 3, 3, "/ab")]:
        profile.sample(["main", leaf], count, labels={
            "process": process, "thread": thread, "pid": pid, "tid": tid, "cgroup": cgroup})
    shown = unspool("report", profile.save(tmp_path / "p.pb.gz"), *options.split())
    assert shown.stdout.startswith(f"{total} samples")
    assert ("no sample passes" in shown.stderr) == (total == 0)


def test_hiding_keeps_the_weight_and_the_mark_of_a_cut_stack(tmp_path: Path) -> None:
    (tmp_path / "in").write_text(TEXT + "[truncated];main 2")
    assert folded(tmp_path / "in", "--hide", r"_\[k]$|main|^h$|trunc", "--hide", "f(int, é)") == [
        "[truncated] 2", "app 3", "app;g_[j] 1"]
    assert "by pid" in unspool("report", tmp_path / "in", "--pid", 1, status=1).stderr
    assert "--timeline" in unspool("report", tmp_path / "in", "--time", "0,1", status=1).stderr


def test_tree_picture_and_speedscope_show_the_same_stacks(tmp_path: Path) -> None:
    path = tmp_path / "in"
    path.write_text("a;b;c 3\na;d 1\n")
    rows = unspool("report", path, "-f", "tree").stdout.splitlines()[3:]
    assert [row[23:] for row in rows] == ["all", "a", "├─ b", "│  c", "└─ d"]
    boxes = ElementTree.fromstring(unspool("report", path, "-f", "svg").stdout).iter(f"{SVG}g")
    assert {box[0].text: box[1].get("x") for box in boxes}["d (1 samples, 25.00%)"] == "895.00"
    file = json.loads(unspool("report", path, "-f", "speedscope").stdout)
    [thread], frames = file["profiles"], file["shared"]["frames"]
    assert [[frames[i]["name"] for i in stack] for stack in thread["samples"]] == [
        ["a", "b", "c"], ["a", "d"]]
    assert (thread["weights"], thread["endValue"]) == ([3, 1], 4)


def test_lines_split_a_function() -> None:
    assert any(line.endswith("http::parse (http.cc:57) 5") for line in folded(VERSION_1, "--lines"))


def record_spike(record: Recorder, directory: Path) -> Path:
    subprocess.run("gcc -xc - -o spike && objcopy --redefine-sym 'spike=</script><b>;' spike",
                   shell=True, input=SPIKE, text=True, cwd=directory, check=True)
    return record.launched([directory / "spike"], "--timeline", "-o", directory / "p.svg").profile


def test_a_range_finds_a_spike_and_its_hostile_name_stays_text(record: Recorder,
                                                               tmp_path: Path) -> None:
    profile = record_spike(record, tmp_path)
    file = json.loads(unspool("report", profile, "-f", "speedscope").stdout)
    names = [frame["name"] for frame in file["shared"]["frames"]]
    phases = [names[i] for stack in file["profiles"][0]["samples"] for i in stack
              if names[i] in ("calm", "</script><b>;")]
    assert [a for a, b in zip(phases, ["", *phases]) if a != b] == ["calm", "</script><b>;", "calm"]
    early, late = folded(profile, "--time", ",340ms"), folded(profile, "--time", "340ms,")
    assert not any("<b>" in line for line in early) and any("<b>" in line for line in late)
    assert sum(int(line.split()[-1]) for line in early + late) == sum(
        int(line.split()[-1]) for line in folded(profile))
    titles = [str(it.text) for it in ElementTree.parse(tmp_path / "p.svg").iter(f"{SVG}title")]
    for start in "</script><b>; (", r"</script>;\x0a\x1b\xff (":
        assert any(title.startswith(start) for title in titles)
    for form in "top", "tree", "folded", "svg", "speedscope":
        assert not re.search("[\x1b\ufffd]", unspool("report", profile, "-f", form).stdout)
    assert "</script><b>" not in unspool("report", profile, "-f", "html").stdout


@needs_go
def test_go_pprof_agrees_on_a_real_timeline(record: Recorder, tmp_path: Path) -> None:
    profile = record_spike(record, tmp_path)
    total = unspool("report", profile).stdout.split()[0]
    assert f"of {total} total" in go("tool", "pprof", "-symbolize=none", "-top",
                                     "-sample_index=samples", profile)


def test_container_is_chosen_by_the_start_of_its_id(tmp_path: Path) -> None:
    builder = Builder("samples/count")
    builder.sample(["host"], 1)
    assert "container" in unspool("report", builder.save(tmp_path / "none"), "--container", "ab",
                                  status=1).stderr
    for name, container in ("web", "ab12"), ("database", "ab34"), ("cache", "12ab"):
        builder.sample([name], 1, labels={"container": container})
    profile = builder.save(tmp_path / "some")
    assert folded(profile, "--container", "ab") == ["database 1", "web 1"]
    assert folded(profile, "--container", "ab34", "--container", "1") == ["cache 1", "database 1"]
