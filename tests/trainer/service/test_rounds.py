from rulecast_trainer.service.rounds import group_by_memory


def test_tasks_are_grouped_so_that_they_fit_in_memory():
    sizes = {"a": 600 << 20, "b": 300 << 20, "c": 300 << 20, "huge": 5 << 30, "d": 1}
    assert list(group_by_memory(sizes)) == [["a", "b"], ["c"], ["huge"], ["d"]]
