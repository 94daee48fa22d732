"""A teacher with its features and score threshold, and its stored form.

The file is a NumPy archive of plain arrays and one JSON header. Loading it runs no code. Arrays are
named after the fields of the model's named tuples, so those names are part of the format.
"""

import io
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, get_type_hints

import numpy as np
import orjson
from pydantic import BaseModel

from rulecast_stream.columns.columns import Columns, Floats
from rulecast_stream.core.errors import InvalidData
from rulecast_trainer.features.encoding import Feature, encode
from rulecast_trainer.teachers.built_in import METHODS, BuiltInTeacher
from rulecast_trainer.teachers.detector import FittedDetector
from rulecast_trainer.teachers.feature_space import FeatureSpace
from rulecast_trainer.teachers.forest import Forest
from rulecast_trainer.teachers.onnx_model import OnnxModel

FORMAT = 1
FILE_NAME = "teacher.npz"

TeacherModel = BuiltInTeacher | OnnxModel | FittedDetector


class _Header(BaseModel):
    format: int
    name: str
    cut: float
    features: tuple[Feature, ...]


@dataclass(frozen=True)
class Teacher:
    """Flags the events whose score is above `cut`."""

    features: tuple[Feature, ...]
    model: TeacherModel
    cut: float

    @property
    def fields(self) -> list[str]:
        return [feature.field for feature in self.features]

    def score(self, columns: Columns) -> Floats:
        return self.model.score(encode(self.features, columns))

    def to_file(self) -> tuple[str, bytes] | None:
        """None for a Python object, which only pickle could store."""
        model = self.model
        if isinstance(model, FittedDetector):
            return None
        if isinstance(model, OnnxModel):
            arrays = {"onnx": np.frombuffer(model.content, np.uint8)}
        else:
            arrays = dict([*_to_arrays(model.space, "space"), *_to_arrays(model.method, "method")])
        header = _Header(format=FORMAT, name=model.name, cut=self.cut, features=self.features)
        arrays["header"] = np.frombuffer(header.model_dump_json().encode(), np.uint8)
        file = io.BytesIO()
        np.savez_compressed(file, allow_pickle=False, **arrays)
        return FILE_NAME, file.getvalue()


def load_teacher(content: bytes) -> Teacher:
    """Raises `InvalidData` for a file that is damaged or comes from a later release."""
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            written = orjson.loads(arrays["header"].tobytes())
            if written["format"] != FORMAT:
                raise ValueError(f"its format is {written['format']}; this release reads {FORMAT}")
            header = _Header.model_validate(written)
            return Teacher(header.features, _load_model(header, arrays), header.cut)
    except (ValueError, LookupError, TypeError, OSError, EOFError, zipfile.BadZipFile) as error:
        cause = str(error).partition("\n")[0]
        raise InvalidData(f"the stored teacher cannot be read: {cause}") from None


def _load_model(header: _Header, arrays: Mapping[str, Any]) -> TeacherModel:
    if "onnx" in arrays:
        return OnnxModel(arrays["onnx"].tobytes(), header.name)
    space = _from_arrays(FeatureSpace, "space", arrays)
    method = _from_arrays(METHODS[header.name], "method", arrays)
    axes = len(space.weights)
    if isinstance(method, Forest):
        is_valid = method.trees.is_valid(axes)
    else:
        is_valid = method.samples.points.shape[1] == axes
    is_valid &= bool(np.isin([*space.only_high, *space.muted], range(len(space.centres))).all())
    is_valid &= space.muted_ranges.shape == (2, len(space.muted))
    is_valid &= not len(space.floods) or space.floods.shape[1:] == space.usual_point.shape == (
        axes,
    )
    if not is_valid or len(space.centres) != len(header.features):
        raise ValueError("its parts do not fit together")
    return BuiltInTeacher(header.name, space, method)


def _to_arrays(part: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(part, tuple):
        for member in part._fields:  # type: ignore[attr-defined]
            yield from _to_arrays(getattr(part, member), f"{name}.{member}")
    else:
        yield name, part


def _from_arrays(kind: Any, name: str, arrays: Mapping[str, Any]) -> Any:
    if name in arrays:
        return arrays[name]
    if not hasattr(kind, "_fields"):
        raise ValueError(f"it lacks {name}")
    return kind(
        **{
            member: _from_arrays(inner, f"{name}.{member}", arrays)
            for member, inner in get_type_hints(kind).items()
            if f"{name}.{member}" in arrays or member not in kind._field_defaults
        }
    )
