import numpy as np
import pytest

import rakelight
from rakelight.core.errors import DataError, ModelError
from rakelight.runtime.adaptation import levelling


def dim(photo):
    """Half as bright, and fading to one side."""
    return (photo * np.linspace(0.4, 0.6, photo.shape[1])).astype(np.uint8)


@pytest.fixture
def dim_plates(shoot, plate):
    def make(first_seed, **counts):
        kinds = [label for label, count in counts.items() for _ in range(count)]
        return shoot(
            (dim(plate(label, seed)), {"label": label}) for seed, label in enumerate(kinds, first_seed)
        )

    return make


def photos(samples):
    return [sample.image for sample in samples]


def test_an_all_good_run_adapts_without_harm_and_labelled_parts_verify_it(model, dim_plates, tmp_path):
    unlabelled, labelled = photos(dim_plates(0, good=20)), dim_plates(100, good=12, spot=6, scratch=6)
    assert model.drift(unlabelled).drifted
    adapted = rakelight.adapt(model, unlabelled, tmp_path / "new")
    assert not adapted.drift(unlabelled).drifted
    assert "unverified" in adapted.predict(unlabelled[0]).reason
    before, after = (rakelight.evaluate(one, labelled).metrics for one in (model, adapted))
    assert after["accuracy"] >= before["accuracy"]
    assert after["escapes"]["rate"] == 0
    assert after["good_photos_passed"]["rate"] > 0.7

    with pytest.raises(DataError, match="0 bad parts"):
        rakelight.verify(adapted, labelled[:12])
    assert not rakelight.load(adapted.path).manifest.verified
    assert rakelight.verify(adapted, labelled).model.manifest.verified


def test_a_run_of_one_defect_is_declined(model, dim_plates, tmp_path):
    with pytest.raises(DataError, match="look like spot"):
        rakelight.adapt(model, photos(dim_plates(0, good=3, spot=17)), tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_a_run_of_one_class_is_no_drift(finish_model, finish):
    lights = [
        result.light for result in finish_model.predict([finish("brushed", seed) for seed in range(50, 70)])
    ]
    assert not finish_model.drift_of(lights).drifted


def test_another_product_is_declined(model, shoot, tmp_path):
    random = np.random.default_rng(0)
    checks = (np.kron(random.integers(60, 200, (16, 20)), np.ones((8, 8))) for _ in range(10))
    other = shoot(((check + random.normal(0, 9, check.shape)).astype(np.uint8), {}) for check in checks)
    with pytest.raises(DataError, match="another product"):
        rakelight.adapt(model, photos(other), tmp_path / "new")


def test_an_uneven_mix_of_classes_does_no_harm(finish_model, finish, shoot, tmp_path):
    mix = ["cast"] * 10 + ["blasted"] * 8 + ["ground"] * 2
    unlabelled = shoot((dim(finish(name, seed)), {}) for seed, name in enumerate(mix, 50))
    adapted = rakelight.adapt(finish_model, photos(unlabelled), tmp_path / "new")
    for name in finish_model.manifest.labels:
        assert {
            result.label for result in adapted.predict([dim(finish(name, s)) for s in range(90, 94)])
        } == {name}


def test_the_verified_model_is_never_overwritten(model, dim_plates):
    with pytest.raises(ModelError, match="folder of its own"):
        rakelight.adapt(model, photos(dim_plates(0, good=1)), model.path)


def test_levelling_settles_doubtful_photos_and_leaves_clear_ones():
    taught = np.array([0, 1] * 5)
    doubtful = np.array([[3.0, 0]] * 10 + [[0.5, 0]] * 10, np.float32)
    assert (doubtful + levelling(doubtful, taught)).argmax(axis=1).tolist() == [0] * 10 + [1] * 10
    clear = np.array([[9.0, 0]] * 13 + [[0, 9]] * 7, np.float32)
    assert (clear + levelling(clear, taught)).argmax(axis=1).tolist() == [0] * 13 + [1] * 7


@pytest.mark.parametrize(
    ("tutor", "lead", "said"),
    [
        (None, np.inf, "Taught again on 20 of"),
        (None, 0, "no better"),
        ("no_such_network", 1, "cannot be downloaded"),
    ],
)
def test_training_learns_from_the_new_photos(
    finishes, finish, shoot, tmp_path, capsys, monkeypatch, tutor, lead, said
):
    monkeypatch.setattr("rakelight.training.methods.auto.tutor._CLEARLY", lead)
    if tutor:
        monkeypatch.setattr("rakelight.training.methods.auto.tutor.TUTOR", tutor)
    names = sorted({sample.label for sample in finishes})
    unlabelled = photos(shoot((dim(finish(name, seed)), {}) for name in names for seed in range(50, 55)))
    (broken := tmp_path / "broken.png").write_bytes(b"no photo")
    model = rakelight.train(finishes, tmp_path / "model", adapt_to=[*unlabelled, broken])
    assert said in capsys.readouterr().err
    assert not model.manifest.verified
    assert [model.predict(dim(finish(name, 90))).label for name in names] == names
