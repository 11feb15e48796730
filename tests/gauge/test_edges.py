import numpy as np
import pytest

from rakelight.core.edges import find_edges, restore
from rakelight.core.errors import ConfigError, PhotoError
from rakelight.gauge.synthetic import disc, half_plane, photograph

CENTRE = 60.37 + 58.81j


def rms(values):
    assert len(values) > 20
    return np.sqrt(np.mean(np.abs(values) ** 2))


def spokes(edges):
    return edges.x + 1j * edges.y - CENTRE


def test_the_renderer_gives_exact_areas():
    assert disc((120, 120), CENTRE, 40.3).sum() == pytest.approx(np.pi * 40.3**2)
    assert half_plane((20, 20), 9.5 + 9.5j, 1 + 0.37j).sum() == pytest.approx(200)
    assert half_plane((4, 1), 1.25 + 0j, 1)[0] == pytest.approx([1, 0.75, 0, 0], abs=1e-4)


@pytest.mark.parametrize("smoothing", [None, 1, 3])
@pytest.mark.parametrize("radius", [12.4, 25, 50.7])
def test_a_disc_is_found_to_a_hundredth_of_a_pixel(radius, smoothing):
    edges = find_edges(photograph(disc((120, 120), CENTRE, radius)), smoothing=smoothing)
    assert len(edges) == pytest.approx(4 * np.sqrt(2) * radius, abs=5)
    if smoothing:  # at exactly 45°, the published rule can stop one smoothed column short
        edges = edges[np.abs(np.angle(-(spokes(edges) ** 4))) > 0.05]
    assert rms(np.abs(spokes(edges)) - radius) < 0.01
    assert rms(edges.nx + 1j * edges.ny - spokes(edges) / radius) < 0.01
    assert edges.curvature.mean() == pytest.approx(1 / radius, rel=0.03)
    assert (np.median(edges.dark), np.median(edges.bright)) == pytest.approx((30, 220), abs=0.5)


def test_a_line_is_found_to_a_hundredth_of_a_pixel_at_every_angle():
    for degrees in range(360):
        normal = np.exp(1j * np.radians(degrees))
        edges = find_edges(photograph(half_plane((48, 48), 23.3 + 24.1j, normal)))
        assert rms(((edges.x + 1j * edges.y - 23.3 - 24.1j) / normal).real) < 0.01, degrees
        assert rms(edges.nx + 1j * edges.ny - normal) < 0.01, degrees


def test_a_bright_disc_curves_the_other_way():
    edges = find_edges(photograph(1 - disc((120, 120), CENTRE, 30)))
    assert edges.curvature.mean() == pytest.approx(-1 / 30, rel=0.03)
    assert rms(edges.nx + 1j * edges.ny + spokes(edges) / 30) < 0.01


@pytest.mark.parametrize(("width", "smoothing", "limit"), [(3, None, 0.02), (4, 1, 0.1)])
def test_close_edges_do_not_pull_each_other(width, smoothing, limit):
    ring = disc((120, 120), CENTRE, 45 + width) - disc((120, 120), CENTRE, 45)
    radii = np.abs(spokes(find_edges(photograph(ring), smoothing=smoothing)))
    outer = radii > 45 + width / 2
    assert rms(radii[outer] - 45 - width) < limit
    assert rms(radii[~outer] - 45) < limit


@pytest.mark.parametrize("threshold", [None, 25])
def test_every_bit_depth_gives_the_same_edges(threshold):
    photo = photograph(disc((120, 120), CENTRE, 40))
    expected = find_edges(photo, threshold)
    wide = photo.astype(np.uint16)
    for copy in (wide * 257, wide * 16, photo / 255, np.dstack([photo] * 3)):
        edges = find_edges(copy, threshold)
        assert np.sort(edges.x) == pytest.approx(np.sort(expected.x), abs=1e-3)


def test_noise_is_smoothed_by_default_and_restoration_helps_further():
    photo = photograph(disc((120, 120), CENTRE, 40), dark=70, bright=190, noise=12)
    default, restored = (rms(np.abs(spokes(find_edges(photo, smoothing=n))) - 40) for n in (None, 10))
    assert restored < default < 0.2


@pytest.mark.parametrize("shape", [(1, 1), (3, 50), (50, 3), (64, 64)])
def test_a_blank_or_tiny_photo_has_no_edges(shape):
    for noise in (0, 5):
        photo = photograph(np.zeros(shape), noise=noise)
        assert len(find_edges(photo)) == 0
        assert restore(photo).shape == shape


@pytest.mark.parametrize("convert", [lambda p: p, lambda p: p.astype(np.uint16) * 257, lambda p: p / 255])
def test_restoration_removes_noise_and_keeps_edges_sharp(convert):
    cover = disc((120, 120), CENTRE, 40)
    clean, noisy = convert(photograph(cover)), convert(photograph(cover, noise=10))
    restored = restore(noisy, iterations=5)
    assert (restored.shape, restored.dtype) == (noisy.shape, noisy.dtype)
    before, after = noisy.astype(float) - clean, restored.astype(float) - clean
    assert rms(after.ravel()) < rms(before.ravel()) / 3
    on_edge = (cover > 0.01) & (cover < 0.99)
    assert rms(after[on_edge]) < 1.3 * rms(before[on_edge])


def test_bad_arguments_are_refused():
    for settings in ({"threshold": 0}, {"threshold": float("nan")}, {"smoothing": -1}):
        with pytest.raises(ConfigError):
            find_edges(np.zeros((9, 9), np.uint8), **settings)
    with pytest.raises(PhotoError):
        find_edges(b"not a photo")


@pytest.mark.parametrize("smoothing", [0, 1])
def test_the_ring_agrees_with_matlab(shared, smoothing):
    from scipy.io import loadmat

    reference = loadmat(shared / "edges" / f"ring_{smoothing}.mat", squeeze_me=True)
    edges = find_edges(shared / "edges" / "ring.tif", 25, smoothing)
    points = edges.x + 1j * edges.y
    assert len(edges) == len(reference["x"])
    edges = edges[np.abs((reference["x"] - 1 + 1j * (reference["y"] - 1))[:, None] - points).argmin(axis=1)]
    ours = [edges.x + 1, edges.y + 1, edges.nx, edges.ny, edges.curvature, edges.dark, edges.bright]
    for values, name in zip(ours, ["x", "y", "nx", "ny", "curv", "i0", "i1"], strict=True):
        assert values == pytest.approx(reference[name], abs=1e-4)
