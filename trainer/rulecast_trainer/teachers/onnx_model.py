"""An ONNX model as the teacher."""

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_stream.core.errors import InvalidSettings

_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}
# skl2onnx gives these names to scikit-learn's scores, which fall with abnormality.
_NEGATED_OUTPUTS = ("scores", "score_samples")
_BLOCK_ROWS = 10_000


class OnnxModel:
    """The model takes one matrix of all the fields, or one named column for each."""

    def __init__(self, content: bytes, name: str) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise InvalidSettings("an ONNX teacher needs: pip install 'rulecast[onnx]'") from None
        self.name, self.content = name, content
        self.is_forest = b"TreeEnsemble" in content
        settings = onnxruntime.SessionOptions()
        settings.log_severity_level = 4
        # Optimizing a forest's thousands of nodes takes longer than it saves.
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            self._session = onnxruntime.InferenceSession(
                content, settings, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # Its errors share no base class.
            raise self._error("is no ONNX model that can be run", error) from None
        self._inputs = self._session.get_inputs()
        outputs = [each.name for each in self._session.get_outputs() if each.type in _INPUT_TYPES]
        if not outputs or any(each.type not in _INPUT_TYPES for each in self._inputs):
            raise InvalidSettings(f"the teacher {name} must take floats and give a float score")
        self._output = next((each for each in outputs if "score" in each.lower()), outputs[0])
        self._sign = -1.0 if self._output in _NEGATED_OUTPUTS else 1.0
        self.fields = [each.name for each in self._inputs] if len(self._inputs) > 1 else []
        width = self._inputs[0].shape[-1] if self._inputs and self._inputs[0].shape else None
        self.width = len(self.fields) or (width if isinstance(width, int) else None)

    def __reduce__(self) -> tuple[type["OnnxModel"], tuple[bytes, str]]:
        return OnnxModel, (self.content, self.name)

    def score(self, rows: Floats) -> Floats:
        rows = np.where(np.isneginf(rows), np.nan, rows)
        blocks = np.array_split(rows, len(rows) // _BLOCK_ROWS + 1)
        return self._sign * np.concatenate([self._run(block) for block in blocks])

    def _run(self, rows: Floats) -> Floats:
        parts = np.hsplit(rows, len(self._inputs))
        inputs = {
            each.name: part.astype(_INPUT_TYPES[each.type])
            for each, part in zip(self._inputs, parts, strict=True)
        }
        try:
            scores = self._session.run([self._output], inputs)[0]
            return np.asarray(scores, np.float64).reshape(len(rows))
        except Exception as error:
            raise self._error("does not give one score for each row", error) from None

    def _error(self, what: str, error: Exception) -> InvalidSettings:
        return InvalidSettings(f"the teacher {self.name} {what}: {' '.join(str(error).split())}")
