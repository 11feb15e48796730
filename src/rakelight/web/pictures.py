"""Stored photos as pictures for a browser. Heatmaps are made on demand, so inspections never pay for them."""

import threading
from typing import Literal, TypeAlias

from fastapi.responses import Response

from rakelight.core.errors import ModelError
from rakelight.core.images import Pixels, encode_photo, read_photo
from rakelight.core.overlay import overlay
from rakelight.core.results import Prediction, Region
from rakelight.line.improve.workshop import Workshop
from rakelight.line.records import Record

Layer: TypeAlias = Literal["plain", "regions", "heatmap", "gauge"]
_ONE_AT_A_TIME = threading.Lock()
"""A page of thumbnails must not take every core from the inspections."""
_NOTHING = Prediction("", "pass", "")


def plain(content: bytes, size: int) -> Pixels:
    with _ONE_AT_A_TIME:
        return overlay(read_photo(content), _NOTHING, size)


def of_view(
    workshop: Workshop, record: Record, position: int, content: bytes, layer: Layer, size: int
) -> Pixels:
    """Only the model or gauge that judged the photo draws on it. Without it, the stored regions are shown."""
    if layer == "plain":
        return plain(content, size)
    shot = record.views[position]
    regions = [Region(**region) for region in (shot.prediction or {}).get("regions", ())]
    marks = Prediction(shot.image, shot.verdict, "", regions=regions)
    with _ONE_AT_A_TIME:
        pixels = read_photo(content)
        if layer == "gauge" and (gauge := workshop.station.lineup.gauge(shot.gauge_version)):
            from rakelight.gauge.picture import annotate

            return overlay(annotate(pixels, gauge.measure(pixels), gauge), _NOTHING, size)
        if layer == "heatmap":
            try:
                model = workshop.find_model(shot.model_version)
            except ModelError:
                model = None
            marks = model.predict(pixels, heatmap=True) if model else marks
        return overlay(pixels, marks, size)


def respond(picture: Pixels) -> Response:
    headers = {"Cache-Control": "private, max-age=3600"}
    return Response(encode_photo(picture, ".jpg"), media_type="image/jpeg", headers=headers)
