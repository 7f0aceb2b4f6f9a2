"""The cross build, in the arm64 guest. One boot runs all the chosen checks of a kernel.

A check's programs must be built for arm64; the guest's /usr is the `arm64-root` of packages.txt.
"""

import functools
import subprocess
from collections.abc import Callable

import pytest

from arm64_checks import CASE_CHECKS, NATIVE_CHECKS
from arm64_go_python_checks import GO_PYTHON_CHECKS
from arm64_code_checks import CODE_CHECKS
from arm64_hotspot_checks import HOTSPOT_CHECKS
from arm64_luajit import luajit
from guest import Guest, chosen_checks, runs
from guest_check import Prepare
from harness import ROOT

ON_EACH_KERNEL = ["whole_system", "waits", "allocations", "verify_signals"]
CHECKS: dict[str, Prepare] = {
    **NATIVE_CHECKS,
    **CASE_CHECKS,
    "luajit": luajit,
    **GO_PYTHON_CHECKS,
    **CODE_CHECKS,
    **HOTSPOT_CHECKS,
}
USUAL_CASES = {"big_frame", "deep_recursion", "dlopen", "nested_signals", "no_tables", "plt",
               "uretprobes", "vdso"}
RARE = (CASE_CHECKS.keys() - USUAL_CASES) | {
    "verify_threads", "verify_restart", "verify_start", "code_plain", "code_sframe", "code_stepped",
    "signal_edges"}


@pytest.fixture(scope="module")
def guest(request: pytest.FixtureRequest,
          tmp_path_factory: pytest.TempPathFactory) -> Callable[[str], Guest]:
    subprocess.run([ROOT / "scripts/build", "build-arm64", "--quiet", "unspool"], check=True)
    chosen = chosen_checks(request.session, "guest")

    @functools.cache
    def boot(kernel: str) -> Guest:
        checks = {run["name"]: CHECKS[run["name"]] for run in chosen if run["kernel"] == kernel}
        return Guest(kernel, tmp_path_factory.mktemp("arm64"), checks, "arm64",
                     ROOT / "build-arm64/unspool")

    return boot


@pytest.mark.parametrize("kernel, name", runs(CHECKS, ON_EACH_KERNEL, RARE))
def test_on_arm64(kernel: str, name: str, guest: Callable[[str], Guest]) -> None:
    assert guest(kernel).release.startswith(f"{kernel}.")
    guest(kernel).verify(name)
