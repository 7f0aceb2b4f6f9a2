"""Judges a run of a `shares` workload against the runtime's own profiler."""

from collections import Counter

import pytest


def assert_shares_agree(ours: Counter[str], theirs: Counter[str]) -> None:
    """Both count samples by innermost function."""
    names = ["heavy", "medium", "light"]
    for name in names:
        shares = [counts[name] / sum(counts[n] for n in names) for counts in (ours, theirs)]
        assert shares[0] == pytest.approx(shares[1], abs=0.12), (ours, theirs)
    assert sorted(names, key=lambda name: -ours[name]) == names
