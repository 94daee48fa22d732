import io

import numpy as np
import pytest

from rulecast_stream.core.errors import InvalidData
from rulecast_trainer.teachers.built_in import METHODS
from rulecast_trainer.teachers.teacher import load_teacher
from tests.support.training_data import columns_of, fit_teacher, normal_fields


@pytest.mark.parametrize("name", METHODS)
def test_a_stored_teacher_gives_the_same_scores(name):
    columns = columns_of(
        kind=["a", "b", None] * 1000, size=[1, "-", 30, 2] * 750, **normal_fields()
    )
    teacher = fit_teacher(name, columns)
    stored = load_teacher(teacher.to_file()[1])
    assert stored.cut == teacher.cut
    assert np.array_equal(stored.score(columns), teacher.score(columns))


def with_changed_array(content, name, change):
    with np.load(io.BytesIO(content)) as arrays:
        file = io.BytesIO()
        np.savez(file, **{**arrays, name: change(arrays[name])})
    return file.getvalue()


def test_a_damaged_or_pickled_or_later_teacher_is_refused():
    content = fit_teacher("forest", columns_of(**normal_fields())).to_file()[1]

    def as_format_2(header):
        return np.frombuffer(header.tobytes().replace(b'"format":1', b'"format":2'), np.uint8)

    for damaged, cause in [
        (b"", "cannot be read"),
        (content[:5000], "cannot be read"),
        (
            with_changed_array(content, "method.trees.children", lambda nodes: nodes * 9),
            "do not fit",
        ),
        (with_changed_array(content, "method.fences", lambda _: np.array([print])), "allow_pickle"),
        (with_changed_array(content, "header", as_format_2), "its format is 2"),
    ]:
        with pytest.raises(InvalidData, match=cause):
            load_teacher(damaged)
