"""The CBAM-VMFC paper's LSTM and GRU baselines, which read a photo row by row."""

from typing import Annotated

from pydantic import Field
from torch import Tensor, nn

from rakelight.training.job import Fitted, Job
from rakelight.training.loop import train
from rakelight.training.methods.cbam_vmfc import YarnRecipe
from rakelight.training.methods.common import Method, load_photos
from rakelight.training.networks import Classifier, normalise_grey


class Recurrent(YarnRecipe):
    units: Annotated[int, Field(ge=1, le=4096)] = 128


class RowReader(nn.Module):
    """The mean of a recurrent layer's states. The last alone would forget all but the photo's lowest rows."""

    def __init__(self, layer: nn.RNNBase) -> None:
        super().__init__()
        self.normalise, self.layer = normalise_grey(), layer

    def forward(self, photos: Tensor) -> Tensor:
        return self.layer(self.normalise(photos)[:, 0])[0].mean(1)


def _variant(layer: type[nn.LSTM] | type[nn.GRU]) -> Method[Recurrent]:
    def fit(job: Job, options: Recurrent) -> Fitted:
        body = RowReader(layer(options.size, options.units, batch_first=True))
        network = Classifier(body, options.units, len(job.labels))
        photos = load_photos(job, options.size, grey=True)
        return photos.fitted(network, train(network, photos.train, options, photos.held))

    return Method(fit, Recurrent)


lstm = _variant(nn.LSTM)
gru = _variant(nn.GRU)
