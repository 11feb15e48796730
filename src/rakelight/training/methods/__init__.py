"""The published methods and their baselines, by name. Each is a function from a `Job` to a `Fitted`."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from rakelight.core.errors import ConfigError, suggestion

if TYPE_CHECKING:
    from rakelight.training.job import Fitted, Job

_MODULES = {
    "deep-coral": "deep_coral",
    "alexnet": "deep_coral",
    "glcm-svm": "texture_svm",
    "fourier-svm": "texture_svm",
    "lite-densenet": "lite_densenet",
    "densenet121": "lite_densenet",
    "resnet50": "lite_densenet",
    "vgg19": "lite_densenet",
    "ga-cnn": "ga_cnn",
    "cnn": "ga_cnn",
    "cbam-vmfc": "cbam_vmfc",
    "vgg11": "cbam_vmfc",
    "vmfc": "cbam_vmfc",
    "cbam-vgg": "cbam_vmfc",
    "lstm": "recurrent",
    "gru": "recurrent",
}
NAMES = tuple(_MODULES)


def check_name(name: str) -> None:
    """Refuse a name that is neither `auto` nor one of NAMES."""
    if name not in (known := ("auto", *NAMES)):
        raise ConfigError(f"--method: there is no method '{name}'. {suggestion(name, known)}")


def fitter(name: str) -> "Callable[[Job], Fitted]":
    """The function that trains one of NAMES. Only this imports torch."""
    check_name(name)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name.replace("-", "_"))
