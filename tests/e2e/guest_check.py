"""What a check that runs in a guest consists of."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import Recording


@dataclass
class Check:
    # Shell. `record ARGUMENT...` in it makes the recording, in the check's directory; any words in
    # $launcher come before unspool's name.
    script: str
    verify: Callable[[Recording], None]


@dataclass
class LogCheck:
    """One that makes no recording, and is judged by what its script prints."""
    script: str
    verify: Callable[[str], None]


Prepare = Callable[[Path], Check | LogCheck]
