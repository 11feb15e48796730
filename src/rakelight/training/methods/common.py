"""What every published method does before and after its own work."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from rakelight.core.config import Section, check_settings
from rakelight.core.errors import ConfigError, DataError, suggestion
from rakelight.core.manifest import Epoch
from rakelight.core.preprocessing import Preprocessing
from rakelight.core.progress import say
from rakelight.data.splits import hold_out
from rakelight.training.backbones import licence_of
from rakelight.training.job import Fitted, Job
from rakelight.training.loop import Examples
from rakelight.training.networks import TORCHVISION_LICENCE, Classifier
from rakelight.training.settings import Settings

Options = TypeVar("Options", bound=Section)

HELD_OUT = 0.2
FLAGS = ("epochs", "backbone", "weights")
"""Options that have a flag of their own instead of `--set`."""


@dataclass(frozen=True)
class Method(Generic[Options]):
    """A way to train, and the options that it takes."""

    fit: Callable[[Job, Options], Fitted]
    options: type[Options]

    def read(self, settings: Settings) -> Options:
        """The paper's values with the user's changes. What the method has no use for is refused."""
        known = self.options.model_fields
        settable = [name for name in known if name not in FLAGS]
        given: dict[str, Any] = {name.replace("-", "_"): value for name, value in settings.options.items()}
        for name in given:
            if name not in settable:
                advice = f"Use --{name}." if name in known else suggestion(name, settable)
                raise ConfigError(f"--set: {settings.method} has no setting '{name}'. {advice}")
        for name in FLAGS:
            value = getattr(settings, name)
            value = "none" if str(value).lower() == "none" and value is not None else value
            if name in known and value is not None:
                given[name] = value
            elif name != "epochs" and value not in (None, "none"):
                raise ConfigError(f"--{name}: {settings.method} takes no {name}")
        return check_settings(given, self.options)

    def __call__(self, job: Job) -> Fitted:
        options = self.read(job.settings)
        if len(job.labels) < 2:
            raise DataError(
                f"{job.settings.method} needs at least two classes. For one class, use --method auto."
            )
        if job.settings.epochs is not None and "epochs" not in self.options.model_fields:
            say(f"{job.settings.method} has no epochs, so --epochs changes nothing.")
        with torch.random.fork_rng():
            torch.manual_seed(job.settings.seed)
            fitted = self.fit(job, options)
        assert fitted.preprocessing.size is not None
        flops = count_flops(
            fitted.network.cpu().eval(), fitted.preprocessing.channels, fitted.preprocessing.size[0]
        )
        return replace(
            fitted, details={"options": options.model_dump(mode="json"), "flops": flops} | fitted.details
        )


def method(options: type[Options]) -> Callable[[Callable[[Job, Options], Fitted]], Method[Options]]:
    return lambda fit: Method(fit, options)


def count_flops(network: nn.Module, channels: int, size: int) -> int | None:
    """Operations of the convolutions and matrix products for one photo; a multiply-add counts as two."""
    if any(isinstance(layer, nn.RNNBase) for layer in network.modules()):
        return None  # torch's counter does not see inside them
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, channels, size, size))
    return counter.get_total_flops()


@dataclass(frozen=True)
class Photos:
    """A job's photos at a network's size, split by part before any augmentation."""

    preprocessing: Preprocessing
    train: Examples
    held: Examples

    def fitted(self, classifier: Classifier, history: list[Epoch], **more: Any) -> Fitted:
        head = classifier.cpu().eval().head
        weights, bias = head.weight.detach().numpy().T.copy(), head.bias.detach().numpy().copy()
        network = classifier.for_export()
        return Fitted(network, self.preprocessing, weights, bias, self.held.rows, history=history, **more)


def load_photos(job: Job, size: int, grey: bool = False, **choices: Any) -> Photos:
    coloured = not grey and any(facts.coloured for facts in job.survey.facts)
    preprocessing = job.preprocessing(size=(size, size), channels=3 if coloured else 1, **choices)
    examples = Examples.of_photos(job.photos, job.targets, preprocessing, job.device)
    train, held = hold_out(job.groups, job.targets, HELD_OUT, job.settings.seed)
    return Photos(preprocessing, examples.only(train), examples.only(held))


def origin(name: str, weights: str | None, torchvision: bool) -> dict[str, str | None]:
    """The `backbone` and `licence` of a `Fitted`."""
    if weights == "none":
        return {}
    return {"backbone": name, "licence": TORCHVISION_LICENCE if torchvision else licence_of(name)}
