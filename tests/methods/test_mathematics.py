"""Each method's mathematics, against a calculation that shares no code with it."""

import numpy as np
import pytest
import timm
import torch
from scipy.signal import correlate2d
from scipy.special import expit
from skimage.feature import graycomatrix, graycoprops
from sklearn.preprocessing import StandardScaler
from timm.models.densenet import DenseNet
from torch import nn

from rakelight.core.errors import ConfigError
from rakelight.training.augmentation import augment
from rakelight.training.evolution import Evolution, evolve
from rakelight.training.loop import Examples, Recipe, rate_at, train
from rakelight.training.methods.cbam_vmfc import Cbam, VggNetwork
from rakelight.training.methods.deep_coral import coral_loss, coral_objective
from rakelight.training.methods.ga_cnn import ensemble, small_network
from rakelight.training.methods.lite_densenet import LiteLayer, lighten, transfer
from rakelight.training.methods.texture_svm import Cooccurrence, Machine, Spectrum, fit_machine
from rakelight.training.networks import Classifier, Normalise, Pooled, Regrid


@pytest.fixture(autouse=True)
def rng():
    torch.manual_seed(0)
    return np.random.default_rng(0)


def weights_in(*modules):
    return sum(weight.numel() for module in modules for weight in module.parameters())


def examples_of(inputs, classes):
    return Examples(lambda rows: inputs[rows], np.arange(len(inputs)), np.array(classes), torch.device("cpu"))


def covariance(batch):
    """Sun and Saenko's equation 2."""
    sums = np.ones((1, len(batch))) @ batch
    return (batch.T @ batch - sums.T @ sums / len(batch)) / (len(batch) - 1)


def test_coral_loss_and_gradient_match_the_published_formulas(rng):
    source, target, d = rng.normal(1, 2, (9, 5)), rng.normal(0, 1, (13, 5)), 5
    ours = [torch.tensor(batch, requires_grad=True) for batch in (source, target)]
    loss = coral_loss(*ours)
    loss.backward()
    gap = covariance(source) - covariance(target)
    assert loss.item() == pytest.approx((gap**2).sum() / (4 * d**2))
    np.testing.assert_allclose(ours[0].grad, (source - source.mean(0)) @ gap / (d**2 * 8))
    np.testing.assert_allclose(ours[1].grad, -(target - target.mean(0)) @ gap / (d**2 * 12))
    assert coral_loss(ours[0], ours[0] + 3).item() == pytest.approx(0)


def test_the_coral_objective_adds_lambda_times_the_loss_on_the_last_layer():
    source, target, classes = torch.randn(6, 3), 3 * torch.randn(6, 3), torch.arange(6) % 3
    loss, _ = coral_objective(examples_of(target, [0] * 6), 0.5)(nn.Identity(), source, classes)
    entropy = -source.softmax(1)[range(6), classes].log().mean().item()
    gap = covariance(source.numpy()) - covariance(target.numpy())
    assert loss.item() == pytest.approx(entropy + 0.5 * (gap**2).sum() / 36, rel=1e-5)


def test_every_lite_layer_reads_2k_channels():
    lite = lighten(timm.create_model("densenet121", num_classes=0))
    layers = [module for module in lite.modules() if isinstance(module, LiteLayer)]
    read, reused = [], []
    for layer in layers:
        layer.bottleneck.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0].shape[1]))
        layer.reuse.register_forward_pre_hook(lambda _, inputs: reused.append(inputs[0].shape[1]))
    with torch.no_grad():
        assert lite(torch.rand(1, 3, 32, 32)).shape == (1, 1024)
    assert read == [64] * 58
    blocks = ((64, 6), (128, 12), (256, 24), (512, 16))
    assert reused == [start + 32 * (layer - 1) for start, count in blocks for layer in range(count)]
    assert all(layer.reuse.weight.shape[::2] == (32, 1) for layer in layers)


def test_transfer_is_exact_where_the_teacher_reuses_features_at_rank_k():
    k = 4
    teacher = DenseNet(growth_rate=k, block_config=(4, 3), num_classes=0).eval().requires_grad_(False)
    for name, module in teacher.named_modules():
        if name.endswith(".conv1"):
            low_rank = torch.randn(4 * k, k) @ torch.randn(k, module.in_channels - k) / module.in_channels
            module.weight[:, :-k, 0, 0] = low_rank
    lite, unseen = lighten(teacher), torch.rand(4, 3, 32, 32)
    with torch.no_grad():
        wanted = teacher(Normalise()(unseen))
        assert not torch.allclose(lite(unseen), wanted, atol=1e-2)
        transfer(teacher, lite, torch.rand(8, 3, 32, 32))
        torch.testing.assert_close(lite(unseen), wanted, atol=1e-3, rtol=1e-3)


def test_cbam_matches_numpy(rng):
    block, maps = Cbam(32).double(), rng.normal(size=(32, 6, 5))
    first, second, kernel = (weight.detach().numpy() for weight in block.parameters())
    assert (first.shape, kernel.shape) == ((2, 32), (1, 2, 7, 7))
    pooled = (maps.mean((1, 2)), maps.max((1, 2)))
    refined = maps * expit(sum(second @ np.maximum(first @ vector, 0) for vector in pooled))[:, None, None]
    spatial = expit(
        correlate2d(refined.mean(0), kernel[0, 0], "full") + correlate2d(refined.max(0), kernel[0, 1], "full")
    )[3:-3, 3:-3]
    output, attention = block.attend(torch.tensor(maps[None]))
    np.testing.assert_allclose(attention.detach()[0, 0], spatial)
    np.testing.assert_allclose(output.detach()[0], maps + refined * spatial)


@pytest.mark.parametrize(
    ("new_head", "classes", "expected"),
    [
        (False, 1000, 25088 * 4096 + 4096 + 4096 * 4096 + 4096 + 4096 * 1000 + 1000),
        (False, 4, 119_562_244),
        (True, 1, 6_423_041),
        (True, 4, 25088 * 256 + 256 + 256 * 4 + 4),
    ],
)
def test_head_sizes(new_head, classes, expected):
    with torch.device("meta"):
        network = VggNetwork(classes, attention=True, new_head=new_head)
    _, convolutions, cbam, dense = network.body
    assert weights_in(dense, network.head) == expected
    assert weights_in(convolutions) == 9_220_480 - 2 * 64 * 9  # VGG-11's, less two colour channels
    assert weights_in(cbam) == 2 * 512 * 32 + 2 * 7 * 7


@pytest.mark.parametrize("seed", range(5))
def test_the_best_fitness_never_falls_under_elitism(seed, rng):
    seen = []

    def fitness(genes):
        seen.append(-float(((genes - 1) ** 2).sum()))
        return seen[-1]

    start = list(rng.normal(size=(8, 30)).astype(np.float32))
    violent = Evolution(generations=25, elite=1, mutation=0.3, mutation_size=1.5)
    evolved = evolve(start, fitness, np.ones(30, np.float32), violent, seed)
    assert evolved.evaluations == len(seen) == 8 + 25 * 7
    assert evolved.best_fitness == [max(seen[: 8 + 7 * generation]) for generation in range(26)]
    assert evolved.best_fitness[-1] > evolved.best_fitness[0]
    assert fitness(evolved.ranked[0]) == evolved.best_fitness[-1]
    again = evolve(start, fitness, np.ones(30, np.float32), violent, seed)
    assert again.best_fitness == evolved.best_fitness


def test_the_small_network_has_the_papers_layers_and_its_ensemble_averages():
    members = [small_network(4, 32, width=1) for _ in range(3)]
    layers = list(members[0].modules())
    assert [layer.out_channels for layer in layers if isinstance(layer, nn.Conv2d)] == [1, 2, 4, 8, 16]
    assert [sum(isinstance(layer, kind) for layer in layers) for kind in (nn.MaxPool2d, nn.Linear)] == [4, 2]
    photos = torch.rand(5, 1, 32, 32)
    torch.testing.assert_close(ensemble(members)(photos), sum(member(photos) for member in members) / 3)


def test_cooccurrence_matches_scikit_image(rng):
    pixels = (rng.integers(0, 128, (40, 40)) + np.arange(40) * 3).astype(np.uint8)
    matrix = graycomatrix(pixels // 16, [1], np.arange(4) * np.pi / 4, 16, symmetric=True, normed=True)
    names = ("contrast", "homogeneity", "ASM", "correlation", "entropy")
    expected = np.stack([graycoprops(matrix, name)[0] for name in names], 1)
    found = Cooccurrence()(torch.tensor(pixels / 255, dtype=torch.float32)[None, None])
    np.testing.assert_allclose(found.view(5, 4).T, expected, rtol=1e-4)


def test_spectrum_matches_numpy(rng):
    photo = 0.5 + 0.2 * np.sin(2 * np.pi * np.arange(32) / 8) + rng.normal(0, 0.05, (32, 32))
    power = abs(np.fft.fft2(photo) / 32**2).ravel() ** 2
    frequencies = np.stack(np.meshgrid(*[np.fft.fftfreq(32)] * 2), 2).reshape(-1, 2)[1:]
    minor, major = np.linalg.eigvalsh(frequencies.T @ (frequencies * power[1:, None]) / power[1:].sum())
    expected = [1 / 8, major, photo.var(), power[0] / power.sum(), np.sqrt(major / minor)]
    found = Spectrum(32)(torch.tensor(photo, dtype=torch.float32)[None, None])
    np.testing.assert_allclose(found[0], expected, rtol=1e-3)


@pytest.mark.parametrize("count", [2, 3])
def test_the_machine_decides_as_scikit_learn_does(count, rng):
    classes = np.arange(60) % count
    values = rng.normal(classes[:, None], 1, (60, 4)) * 5
    scaler = StandardScaler().fit(values)
    machine = fit_machine(scaler.transform(values), classes, 10)
    found = Machine(nn.Identity(), scaler, machine.estimators_)(torch.tensor(values).float())[:, 4:].numpy()
    expected = machine.decision_function(scaler.transform(values))
    np.testing.assert_allclose(found if count > 2 else found[:, 1], expected, atol=1e-3)
    assert (found.argmax(1) == machine.predict(scaler.transform(values))).all()


@pytest.mark.parametrize("given", [1, 3, 6, 10])
def test_regrid_is_adaptive_average_pooling(given):
    maps = torch.rand(2, 3, given, given)
    torch.testing.assert_close(Regrid(6)(maps), nn.AdaptiveAvgPool2d(6)(maps))


def test_class_maps_average_to_the_scores():
    network, photos = Classifier(Pooled(nn.Conv2d(1, 5, 3)), 5, 3), torch.rand(2, 1, 8, 8)
    torch.testing.assert_close(network.for_export()(photos)[1].mean((2, 3)), network(photos))


def test_the_learning_rate_warms_up_and_cools():
    recipe = Recipe(learning_rate=2, warm_up=10)
    assert [rate_at(epoch, recipe) for epoch in (1, 5, 10, 99)] == [0.2, 1, 2, 2]
    assert rate_at(55, recipe.model_copy(update={"schedule": "cosine"})) == pytest.approx(1)


def test_oversampling_draws_rare_classes_as_often_as_common_ones():
    classes = np.repeat([0, 1], [1900, 100])
    examples = examples_of(torch.zeros(2000), classes)
    assert classes[examples.shuffled(oversample=True)].mean() == pytest.approx(0.5, abs=0.05)
    assert sorted(examples.shuffled()) == list(range(2000))


def test_augmentation_moves_a_spot_no_further_than_asked():
    photos = torch.zeros(50, 1, 41, 41)
    photos[:, 0, 20, 20] = 1
    rows = augment(photos, rotation=180, shift=0.1, crop=0).flatten(1).argmax(1) // 41
    assert 2 < (rows - 20).abs().max() <= 6


def test_the_loop_learns_and_names_divergence():
    inputs = torch.randn(65, 2)
    examples = examples_of(inputs, (inputs[:, 0] > 0).long().numpy())
    network = nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Linear(8, 2))  # 65 = 64 + a batch of one
    history = train(network, examples, Recipe(epochs=30, learning_rate=0.1), examples)
    assert len(history) == 30
    assert history[-1].validation_accuracy > 0.9
    with pytest.raises(ConfigError, match="diverged"):
        train(network, examples, Recipe(epochs=5, learning_rate=1e30))
