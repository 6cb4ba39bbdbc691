"""The geometry of the plots that templates/charts.html draws. Places are shares of an axis, from 0 to 1.

Labels stay outside the drawings, in HTML, where the browser wraps them and shapes any script.
"""

import base64
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageColor

from ser.reports.measures import OF_CLASSES

if TYPE_CHECKING:
    from ser.reports.pictures import Picture

# Okabe and Ito's colours, which colour-blind readers can tell apart, with a violet for their pale yellow.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#7b52c7")
DASHES = ("none", "6 3", "2 2")
LEVELS = ("#06061a", "#35146b", "#962c7f", "#e65a5e", "#fdae6b", "#fdf7c3")
DIFFERENCES = ("#17478f", "#72aad1", "#f7f7f7", "#ec9271", "#a01529")
WHISKER = 1.5  # interquartile ranges, after Tukey


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Mapping[float, str]
    low: float = 0
    high: float = 1

    def place(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Line:
    name: str
    points: Sequence[Sequence[float]]
    colour: str
    dash: str = DASHES[0]
    dots: bool = False
    faint: bool = False


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis
    lines: Sequence[Line] = field(default_factory=list)
    diagonal: bool = False
    image: str = ""
    cloud: Sequence[Sequence[float]] = ()  # points without a line


def percent_axis(title: str) -> Axis:
    return Axis(title, {step / 5: str(20 * step) for step in range(6)})


def number_axis(title: str, low: float, high: float, least_step: float = 0) -> Axis:
    """With up to six ticks at round numbers."""
    high = high if high > low else low + 1
    rough = max((high - low) / 5, least_step)
    power = 10 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    values = [count * step for count in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return Axis(title, {(value - low) / (high - low): f"{value:.6g}" for value in values}, low, high)


def span(scores: Sequence[float], metric: str = "uar") -> Axis:
    """From the tenth below the least to the tenth above the greatest."""
    low = min(9, math.floor(10 * min(scores)))
    high = max(low + 1, math.ceil(10 * max(scores)))
    tenth = 10 if metric in OF_CLASSES else 0.1
    ticks = {share: f"{tenth * (low + share * (high - low)):z.3g}" for share in (0, 0.5, 1)}
    return Axis("", ticks, low / 10, high / 10)


def scatter(name: str, pairs: np.ndarray) -> Plot:
    """(clips, 2): each true value and its prediction, on equal axes."""
    low, high = float(pairs.min()), float(pairs.max())
    margin = (high - low) / 40
    axes = (number_axis(title, low - margin, high + margin) for title in (name, "predicted"))
    return Plot(next(axes), next(axes), diagonal=True, cloud=pairs.tolist())


def styled(number: int, name: str, points: Sequence[Sequence[float]], dots: bool = False) -> Line:
    """Once the colours run out, they come again with dashes."""
    lap, colour = divmod(number, len(COLOURS))
    return Line(name, points, COLOURS[colour], DASHES[lap % len(DASHES)], dots)


def box(values: Iterable[float]) -> dict[str, object]:
    ordered = np.sort(list(values))
    lower, median, upper = np.quantile(ordered, [0.25, 0.5, 0.75])
    reach = WHISKER * (upper - lower)
    inside = ordered[(ordered >= lower - reach) & (ordered <= upper + reach)]
    return {
        "low": inside[0],
        "lower": lower,
        "median": median,
        "upper": upper,
        "high": inside[-1],
        "dots": ordered,
    }


def colours_of(picture: "Picture") -> Sequence[str]:
    return DIFFERENCES if picture.is_difference else LEVELS


def picture_axes(picture: "Picture") -> tuple[Axis, Axis]:
    x = (
        Axis("rate (Hz)", picture.rate_ticks())
        if picture.rates
        else number_axis("time (s)", 0, picture.seconds)
    )
    return x, Axis("frequency (Hz)", picture.frequency_ticks())


def heat_map(picture: "Picture") -> Plot:
    anchors = np.array([ImageColor.getrgb(colour) for colour in colours_of(picture)])
    shades = [np.interp(range(256), np.linspace(0, 255, len(anchors)), part) for part in anchors.T]
    levels = np.interp(picture.decibels[::-1], (picture.low, picture.high), (0, 255))
    image = Image.fromarray(levels.round().astype(np.uint8))
    image.putpalette(np.transpose(shades).round().astype(np.uint8).tobytes())
    image.save(png := io.BytesIO(), "PNG")
    return Plot(
        *picture_axes(picture), image=f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    )
