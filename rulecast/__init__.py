"""Anomaly detection for event streams, with rules that explain themselves."""

from importlib import import_module
from typing import TYPE_CHECKING

from rulecast_stream.core.errors import (
    InvalidData,
    InvalidDocument,
    InvalidEvent,
    InvalidSettings,
    RulecastError,
)

if TYPE_CHECKING:
    from rulecast.detection import DetectionReport, detect
    from rulecast.ruleset import RuleSet, load
    from rulecast.training import TooLittleData, train

__all__ = [
    "DetectionReport",
    "InvalidData",
    "InvalidDocument",
    "InvalidEvent",
    "InvalidSettings",
    "RuleSet",
    "RulecastError",
    "TooLittleData",
    "detect",
    "load",
    "train",
]

# Loaded on first use: `--help` needs no pydantic, and checking events needs no Numba or Arrow.
_MODULES = {
    "DetectionReport": "rulecast.detection",
    "detect": "rulecast.detection",
    "RuleSet": "rulecast.ruleset",
    "load": "rulecast.ruleset",
    "TooLittleData": "rulecast.training",
    "train": "rulecast.training",
}

if not TYPE_CHECKING:  # A type checker that saw it would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'rulecast' has no attribute {name!r}")
        found = globals()[name] = getattr(import_module(_MODULES[name]), name)
        return found


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
