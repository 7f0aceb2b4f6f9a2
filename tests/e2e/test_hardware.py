"""Branch records and shadow stacks: modelled from stepped runs, and real where there are any."""

import json
import subprocess
from pathlib import Path
from typing import Any

import pytest

from harness import Recorder, running, unspool
from programs import shell
from stacks import assert_share

SOURCES = Path(__file__).parent / "hardware"
KINDS = ["lbr16", "lbr32", "shadow", "shadow-ssp"]


@pytest.fixture(scope="module")
def opaque(tmp_path_factory: pytest.TempPathFactory) -> Path:
    directory = tmp_path_factory.mktemp("hardware")
    shell(f"gcc -O2 -o opaque {SOURCES}/opaque.c {SOURCES}/throw.cc -lstdc++ -Wl,-z,now", directory)
    return directory / "opaque"


def stepped(program: Path, way: str, kind: str) -> Any:
    """libgcc's own faults make the status 1, so the counts are what is judged."""
    result = json.loads(unspool("verify", "--json", "--hardware", kind, "--start", "run", program,
                                way, status=None).stdout)
    assert (result["status"], result["wrong"], result["hardware"]) == (0, 0, kind), result["faults"]
    return result


@pytest.mark.parametrize("way", ["plain", "deep", "jumps", "signals", "exceptions"])
def test_bridging_makes_stacks_whole_and_none_wrong(opaque: Path, way: str) -> None:
    alone = stepped(opaque, way, "none")
    assert alone["truncated"] > 0.6 * alone["steps"] and not alone["bridged"]
    cut = {kind: stepped(opaque, way, kind)["truncated"] for kind in KINDS}
    assert max(cut.values()) < 0.8 * alone["truncated"], cut
    assert cut["shadow-ssp"] < 0.02 * alone["steps"]
    if way in ("plain", "exceptions"):
        assert cut["lbr16"] < 0.02 * alone["steps"]
    if way == "deep":
        assert 0 < cut["lbr32"] < cut["lbr16"]


@pytest.mark.parametrize("kind", KINDS)
def test_old_return_addresses_mislead_no_walk(opaque: Path, kind: str) -> None:
    assert stepped(opaque, "random", kind)["bridged"] > 100


def test_old_frames_inside_the_stuck_one_are_not_its_callers(opaque: Path) -> None:
    assert stepped(opaque, "old", "lbr32")["bridged"]


def test_verify_refuses_what_it_cannot_model() -> None:
    assert "choose lbr16" in unspool("verify", "--hardware", "lbr8", "true", status=2).stderr
    assert "needs the method" in unspool("verify", "--hardware", "shadow", "-m", "cfi", "true",
                                         status=2).stderr


def has_branch_records() -> bool:
    return "--lbr: offered" in unspool("doctor", status=None).stdout


@pytest.mark.parametrize("engine", ["bpf", "user"])
def test_absent_records_are_explained(opaque: Path, record: Recorder, engine: str) -> None:
    if engine == "bpf" and has_branch_records():
        pytest.skip("this CPU has branch records")
    recording = record.launched([opaque, "loop"], "--lbr", "--engine", engine)
    assert recording.stderr.count("recording without branch records: ") == 1
    assert recording.stats["samples"] > 20
    assert recording.stats["with_branches"] == recording.stats["bridged"] == 0


def test_real_branch_records_bridge(opaque: Path, record: Recorder) -> None:
    if not has_branch_records():
        pytest.skip("this CPU offers no branch records in call-stack mode")
    stacks = [s for s in record.launched([opaque, "loop"], "--lbr").stacks if s.holds("leaf")]
    assert_share(stacks, 0.9, lambda s: s.whole and s.holds("nested"), "are bridged")


def test_a_real_shadow_stack_bridges(tmp_path: Path, record: Recorder) -> None:
    shell(f"gcc -O2 -o shadow {SOURCES}/shadow.c", tmp_path)
    if subprocess.run([tmp_path / "shadow"], check=False).returncode == 77:
        pytest.skip("this CPU or kernel cannot give a process a shadow stack")
    stacks = [s for s in record.launched([tmp_path / "shadow"]).stacks if s.holds("spin")]
    assert_share(stacks, 0.9, lambda s: s.whole and s.holds("caller"), "are bridged")


def test_audit_reads_the_marks(tmp_path: Path) -> None:
    (tmp_path / "f.c").write_text("int f(void) { return 1; }")
    for name, bits in ("gcs", 4), ("bti", 1):
        (tmp_path / f"{name}.s").write_text(
            'ret\n.section .note.gnu.property, "a"\n.p2align 3\n.long 4, 16, 5\n.asciz "GNU"\n'
            f".long 0xc0000000, 4, {bits}, 0\n")
        shell("clang --target=aarch64-linux-gnu -fuse-ld=lld -nostdlib -shared "
              f"-o {name}.so {name}.s", tmp_path)
    for name in "return", "branch", "none":
        shell(f"gcc -shared -nostdlib -fcf-protection={name} -o {name}.so f.c", tmp_path)
    files = json.loads(unspool("audit", "--json", tmp_path).stdout)["files"]
    assert {Path(file["path"]).stem: file["shadow_stack"] for file in files} == \
        {"gcs": True, "bti": False, "return": True, "branch": False, "none": False}
    text = unspool("audit", tmp_path).stdout
    assert "2 of 5 files are marked" in text and f"  marked: {tmp_path}/gcs.so" in text


def test_audit_reports_a_process() -> None:
    with running(["sleep", "60"]) as target:
        is_reported = "x86_Thread_features" in Path(f"/proc/{target.pid}/status").read_text()
        assert json.loads(unspool("audit", "--json", "-p", target.pid).stdout)["processes"] == \
            [{"pid": target.pid, "shadow_stack": "off" if is_reported else "unreported"}]
        assert f"Process {target.pid} " in unspool("audit", "-p", target.pid).stdout
