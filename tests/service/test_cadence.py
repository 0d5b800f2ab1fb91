import pytest

from streamsfa.service.cadence import Cadence


def commits(pushed, rows, step, count):
    """Return the rows in each commit, when `rows` arrive every `step` seconds."""
    cadence, sizes, held = Cadence(), [], 0
    for turn in range(count):
        now = 100 + turn * step
        cadence.gathered(now, rows, pushed)
        held += rows
        if cadence.due < now + step:
            cadence.committed(max(now, cadence.due))
            sizes, held = [*sizes, held], 0
    return sizes[1:]  # the first follows a quiet spell, and so does not wait


@pytest.mark.parametrize(
    ("pushed", "rows", "step", "size"),
    [
        pytest.param(False, 10, 0.5, 40, id="a trickle of files shares two seconds"),
        pytest.param(False, 500, 0.5, 500, id="a backlog does not wait"),
        pytest.param(True, 5, 0.0004, 20, id="a flood fills the broker's window"),
        pytest.param(True, 10, 0.01, 10, id="a window of ten is not kept waiting"),
    ],
)
def test_rows_share_a_commit_as_far_as_their_source_allows(pushed, rows, step, size):
    sizes = commits(pushed, rows, step, 40)
    assert sorted(sizes)[len(sizes) // 2] == size
