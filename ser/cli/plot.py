"""`ser plot`."""

import io
import sys
from argparse import Namespace
from pathlib import Path

import torch
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from ser.audio.channels import channel_number
from ser.audio.recording import Recording, TooLong
from ser.errors import BadAudio, UserError
from ser.features.modulation import SpectroTemporalModulation
from ser.reports import charts, pictures
from ser.support.files import refuse_anothers, write_whole

FORMATS = (".png", ".pdf", ".svg")
CREATOR = "ser plot"
# As the metadata of PNG, PDF and SVG hold it.
SIGNATURE = rb"Creator\0%s|/Creator \(%s\)|<dc:title>%s</dc:title>" % ((CREATOR.encode(),) * 3)


def plot(arguments: Namespace) -> int:
    output = arguments.output or Path(arguments.audio.stem + FORMATS[0])
    if output.suffix.lower() not in FORMATS:
        raise UserError(f"Cannot draw to {output}. End its name with one of {', '.join(FORMATS)}.")
    refuse_anothers(output, SIGNATURE, "Choose another name with -o.")
    start, end = arguments.start, arguments.end
    channel = None if arguments.channel is None else channel_number(arguments.channel)
    if not 0 <= (start or 0) < (sys.maxsize if end is None else end) <= sys.maxsize:
        raise UserError("--start cannot be negative, and --end must come after --start.")
    feature = SpectroTemporalModulation(low=arguments.low, high=arguments.high)
    try:
        wave = Recording(arguments.audio, channel, start, end).read().wave()
    except TooLong:
        raise UserError(
            f"{arguments.audio} is too long to draw. Choose a part with --start and --end."
        ) from None
    except BadAudio as error:
        raise UserError(f"{arguments.audio} {error}.") from None
    figure = Figure(figsize=(10, 3.6), dpi=150, layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(1.9, 1))
    with torch.no_grad():
        energies = feature(torch.tensor(wave)[None])
    _draw(left, "Auditory spectrogram", pictures.spectrogram(feature.spectrogram, wave))
    _draw(right, "Modulation map", pictures.modulation_map(feature, energies))
    figure.colorbar(right.images[0], label="dB from the peak")
    figure.savefig(content := io.BytesIO(), format=output.suffix[1:].lower(), metadata={"Creator": CREATOR})
    write_whole(output, content.getvalue())
    print(output)
    return 0


def _draw(axes: Axes, title: str, picture: pictures.Picture) -> None:
    axes.imshow(
        picture.decibels,
        LinearSegmentedColormap.from_list(title, charts.colours_of(picture)),
        vmin=picture.low,
        vmax=picture.high,
        origin="lower",
        extent=(0, 1, 0, 1),
        aspect="auto",
        interpolation="nearest",
    )
    axes.set_title(title)
    for drawn, axis in zip((axes.xaxis, axes.yaxis), charts.picture_axes(picture), strict=True):
        drawn.set_ticks(list(axis.ticks), list(axis.ticks.values()))
        drawn.set_label_text(axis.title)
