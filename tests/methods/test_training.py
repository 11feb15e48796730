"""Every method through the whole pipeline, at a tiny size."""

from urllib.error import URLError

import numpy as np
import pytest
import timm
import torch
import torchvision
from torch import nn

from rakelight.core.errors import ConfigError, DataError
from rakelight.data.dataset import read_dataset
from rakelight.data.samples import write_samples
from rakelight.runtime.model import load
from rakelight.training import networks
from rakelight.training.methods import NAMES, fitter, lite_densenet
from rakelight.training.methods.cbam_vmfc import VggNetwork
from rakelight.training.networks import torchvision_body, torchvision_network
from rakelight.training.pipeline import train
from rakelight.training.settings import Settings

NARROW = {"size": 32, "width": 0.0625}
TINY = {
    "ga-cnn": {"size": 32, "width": 2, "population": 4, "generations": 2},
    "cnn": {"size": 32, "width": 2},
    "alexnet": {"size": 64},
} | dict.fromkeys(("cbam-vmfc", "vgg11", "vmfc", "cbam-vgg"), NARROW)
SMALL_BACKBONE = "test_resnet"


@pytest.fixture(scope="module")
def plates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plates")
    write_samples("parts", folder, count=10, lights="AC", size=64)
    return folder / "relit"


@pytest.fixture
def shallow(monkeypatch):
    """The real architectures with fewer layers and units, which take a fraction of the time."""

    def densenet(*_, **__):
        torch.manual_seed(1)
        return timm.models.DenseNet(growth_rate=8, block_config=(3, 2), num_classes=0)

    def small_head(name):
        with torch.device("meta"):
            network = real(name)
        network.features.to_empty(device="cpu").apply(lambda layer: getattr(layer, "reset_parameters", int)())
        network.classifier = nn.Sequential(nn.LazyLinear(16), nn.ReLU(), nn.Linear(16, 1000))
        network(torch.zeros(1, 3, 64, 64))
        return network

    real = torchvision.models.get_model
    monkeypatch.setattr(torchvision.models, "get_model", small_head)
    monkeypatch.setattr(lite_densenet, "pretrained", densenet)
    monkeypatch.setattr(networks, "pretrained", lambda *_, **o: timm.create_model(SMALL_BACKBONE, **o))


def teach(plates, out, method, options=None, **settings):
    target = plates / "A-to-C.unlabelled.csv" if method == "deep-coral" else None
    options = TINY.get(method, {"size": 32}) | (options or {})
    settings = {"epochs": 1, "weights": "none", "adapt_to": target} | settings
    if method == "deep-coral":
        settings.setdefault("backbone", SMALL_BACKBONE)
    return train(plates / "A-to-C.train.csv", out, method=method, options=options, **settings)


@pytest.mark.parametrize("method", NAMES)
def test_every_method_trains_exports_and_predicts(method, plates, shallow, tmp_path):
    teach(plates, tmp_path, method)
    model = load(tmp_path)
    prediction = model.predict(read_dataset(plates / "A-to-C.train.csv")[0].image, heatmap=True)
    assert model.manifest.method == method
    assert prediction.verdict != "error"
    assert set(prediction.scores) == {"good", "scratch", "missing_material", "fracture"}
    assert sum(prediction.scores.values()) == pytest.approx(1, abs=1e-3)
    assert model.manifest.provenance.backbone is None
    if method in ("cbam-vmfc", "lite-densenet"):
        assert prediction.heatmap is not None


def test_the_defaults_are_the_papers():
    def defaults(method):
        return fitter(method).read(Settings(method=method)).model_dump().items()

    coral = {
        "backbone": "alexnet",
        "optimiser": "adam",
        "learning_rate": 1e-4,
        "batch": 32,
        "coral_weight": 0.5,
    }
    yarn = {"optimiser": "sgd", "momentum": 0.9, "learning_rate": 1.5625e-3, "warm_up": 10, "batch": 64}
    assert (coral | {"epochs": 100, "target_labels": None}).items() <= defaults("deep-coral")
    assert {"optimiser": "sgd", "batch": 64, "epochs": 100}.items() <= defaults("lite-densenet")
    assert (yarn | {"epochs": 100, "size": 224, "oversample": True}).items() <= defaults("cbam-vmfc")


def test_transfer_trains_the_classifier_alone(plates, shallow, tmp_path):
    models = [teach(plates, tmp_path / str(n), "lite-densenet", weights=None, epochs=n) for n in (1, 40)]
    history = models[1].manifest.provenance.history
    assert history[-1].loss < history[0].loss
    assert models[1].manifest.provenance.backbone == "densenet121.tv_in1k"
    photo = [read_dataset(plates / "A-to-C.train.csv")[0].image]
    np.testing.assert_allclose(*(next(model.looks(photo, lambda look: look.features)) for model in models))


def test_evolution_alone_needs_no_gradient(plates, tmp_path, monkeypatch):
    monkeypatch.delattr(torch.Tensor, "backward")
    provenance = teach(plates, tmp_path, "ga-cnn", {"generations": 6}, epochs=0).manifest.provenance
    fitness = provenance.details["best_fitness"]
    assert provenance.history == []
    assert fitness == sorted(fitness)
    assert fitness[-1] > fitness[0]


def test_a_seed_gives_one_model(plates, tmp_path):
    first, second, other = (
        teach(plates, tmp_path / str(n), "ga-cnn", seed=seed).stored.network
        for n, seed in enumerate((1, 1, 2))
    )
    assert first == second != other


def test_the_papers_protocol_keeps_the_checkpoint_that_the_target_labels_pick(plates, tmp_path):
    options = {"target_labels": str(plates / "A-to-C.labelled.csv"), "checkpoint": 2, "learning_rate": 0.01}
    details = teach(plates, tmp_path, "deep-coral", options, epochs=4).manifest.provenance.details
    accuracies = details["target_accuracies"]
    assert accuracies[details["chosen_epoch"] - 1] == sorted(accuracies)[-2]


def test_a_transformer_is_a_backbone_too(plates, tmp_path):
    assert teach(plates, tmp_path, "deep-coral", backbone="test_vit").manifest.preprocessing.size == (32, 32)


def test_deep_coral_without_target_photos_says_so(plates, tmp_path):
    with pytest.raises(DataError, match="--adapt-to"):
        teach(plates, tmp_path, "deep-coral", adapt_to=None)


@pytest.mark.parametrize(
    ("method", "options", "settings", "message"),
    [
        ("cnn", {"widht": 2}, {}, "Did you mean 'width'"),
        ("cnn", {"size": 8}, {}, "size: .* 32"),
        ("cnn", {}, {"backbone": "resnet18"}, "takes no backbone"),
        ("ga-cnn", {"members": 9}, {}, "population"),
        ("vgg11", {}, {"weights": None}, "--weights none"),
        ("alexnet", {}, {"weights": "missing.pth"}, "no file"),
        ("deepcoral", {}, {}, "Did you mean 'deep-coral'"),
    ],
)
def test_wrong_settings_are_refused(method, options, settings, message, plates, tmp_path):
    with pytest.raises(ConfigError, match=message):
        teach(plates, tmp_path, method, options, **settings)


@pytest.mark.parametrize("method", ["alexnet", "vgg19", "cbam-vmfc"])
def test_a_failed_download_is_an_error_and_never_a_random_start(method, plates, tmp_path, monkeypatch):
    def offline(*_, **__):
        raise URLError("no route")

    monkeypatch.setattr(torchvision.models.WeightsEnum, "get_state_dict", offline)
    with pytest.raises(ConfigError, match=r"Could not download.*--weights FILE.*--weights none"):
        train(plates / "A-to-C.train.csv", tmp_path / "model", method=method)
    assert not (tmp_path / "model").exists()


def blank(name):
    """torchvision's own state, as small as it can be stored: each tensor repeats one value."""
    with torch.device("meta"):
        shapes = torchvision.models.get_model(name).state_dict()
    return {
        key: torch.full([1], (n + 1) / 1000).expand(value.shape)
        for n, (key, value) in enumerate(shapes.items())
    }


def test_alexnet_takes_downloaded_weights_and_files(tmp_path, monkeypatch):
    state = blank("alexnet")
    torch.save(state, tmp_path / "alexnet.pth")
    monkeypatch.setattr(torchvision.models.WeightsEnum, "get_state_dict", lambda *_, **__: state)
    for weights in (None, str(tmp_path / "alexnet.pth")):
        body, features = torchvision_body("alexnet", weights)
        assert features == 4096
        assert [w.flatten()[0] for w in body.parameters()] == [w.flatten()[0] for w in state.values()][:-2]
    (tmp_path / "notes.txt").write_text("not weights")
    for wrong in ("alexnet.pth", "notes.txt"):
        with pytest.raises(ConfigError, match="does not hold"):
            torchvision_network("vgg11", str(tmp_path / wrong))


def test_imagenet_vgg_filters_are_summed_for_grey(tmp_path):
    torch.save(state := blank("vgg11"), tmp_path / "vgg11.pth")
    network = VggNetwork(4, attention=True, new_head=True, size=32)
    network.take(torchvision_network("vgg11", str(tmp_path / "vgg11.pth")))
    convolutions = network.body[1]
    torch.testing.assert_close(convolutions[0].weight, 3 * state["features.0.weight"][:, :1])
    torch.testing.assert_close(convolutions[18].weight, state["features.18.weight"])
