import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from rakelight.core.images import write_photo
from rakelight.data.dataset import Sample
from rakelight.data.splits import assign_folds, group_ids, hold_out
from rakelight.data.survey import survey

photos = st.lists(
    st.tuples(st.none() | st.integers(0, 12), st.integers(0, 40), st.integers(0, 2)), min_size=1
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(photos)
def test_parts_and_copies_stay_on_one_side(rows):
    parts, digests, classes = zip(*rows, strict=True)
    groups, strata = group_ids(parts, digests), np.array(classes)
    folds = assign_folds(groups, strata, 4, seed=0)
    fit, held = hold_out(groups, strata, 0.25, seed=0)
    for key in (parts, digests):
        assert not ({key[i] for i in fit} & {key[i] for i in held}) - {None}
        pairs = {(name, fold) for name, fold in zip(key, folds, strict=True) if name is not None}
        assert len(pairs) == len(set(key) - {None})
    assert set(strata[fit]) == set(classes)


def test_the_summary_names_duplicates_conflicts_and_unreadable_files(tmp_path, plate):
    files = {"a.png": 1, "a-copy.bmp": 1, "b.png": 2, "b-again.png": 2, "c.png": 3}
    for name, seed in files.items():
        write_photo(tmp_path / name, plate("good", seed))
    (tmp_path / "broken.png").write_bytes(b"nothing")
    labels = ["good", "good", "good", "dent", "good", "good"]
    parts = ["p", "q", None, None, "q", None]
    found = survey(
        [
            Sample(tmp_path / n, k, part=p)
            for n, k, p in zip([*files, "broken.png"], labels, parts, strict=True)
        ]
    )
    assert [sample.image.name for sample in found.samples] == ["a.png", "c.png"]
    assert found.groups[0] == found.groups[1], "the copy ties part p to part q"
    for text in ("a-copy.bmp", "b-again.png (dent)", "broken.png: not a readable"):
        assert text in found.summary()
