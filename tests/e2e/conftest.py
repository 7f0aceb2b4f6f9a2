"""Fixtures for the end-to-end tests. Helpers to import are in harness, cases and stacks."""

import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from cases import CASES, Case
from harness import Recorder
from unprivileged import Home, fresh_home

# No test asks any server but one that it has started.
os.environ.pop("DEBUGINFOD_URLS", None)


@pytest.hookimpl(tryfirst=True)  # type: ignore[misc]
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """A test that uses `record` needs BPF. Others that do carry the mark themselves."""
    for item in items:
        if "record" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.bpf)


@pytest.fixture(scope="session")
def build_case(tmp_path_factory: pytest.TempPathFactory) -> Callable[[str], Case]:
    """`build_case("big_frame")` builds tests/cases/big_frame.c, once for all tests."""
    @functools.cache
    def build(name: str) -> Case:
        return Case(CASES / f"{name}.c", tmp_path_factory.mktemp("case"))

    return build


@pytest.fixture
def record(tmp_path: Path) -> Recorder:
    """`record.launched(command, *options)`, `record.attached(...)` or `record(*arguments)`."""
    return Recorder(tmp_path)


@pytest.fixture
def home() -> Iterator[Home]:
    """`home.record(*arguments)` and `home.unspool(*arguments)` run as an ordinary user."""
    with fresh_home() as made:
        yield made
