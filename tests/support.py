"""What several test modules share."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import pandas as pd
import torch

from ser.cli import main
from ser.data.extraction import Extractor
from ser.data.filling import fill
from ser.frames import Frames, concatenate
from ser.parts import Classes, Context, Inputs, TrainerSettings, TrainingRows
from ser.parts.rows import FACTS
from ser.support.spreadsheet import from_csv, to_csv

ROOT = Path(__file__).parent.parent
QUICK = ("logger=none", "trainer=cpu")
# For tests of everything but the method.
SIMPLE = (*QUICK, "method=mfcc_statistics", "heads=[gamma]")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def succeeded(self):
        assert self.status == 0, self.err
        return self

    def refused(self, *words):
        assert self.status != 0
        assert "Traceback" not in self.err
        message = self.err[self.err.index("error: ") :]
        for word in words:
            assert str(word) in message
        return self

    def table(self):
        return as_table(self.out)


def ser_command(*arguments):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with redirect_stdout(out), redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    return Outcome(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def as_table(text):
    header, *rows = from_csv(text)
    table = pd.DataFrame(rows, columns=header, dtype=object)
    numbers = [name for name in header if name.startswith(("p_", "predicted_", "share_"))]
    numbers += [name for name in header if name in ("start", "end", *RATINGS)]
    return table.assign(**{name: [float(cell or "nan") for cell in table[name]] for name in numbers})


def predictions_of(folder):
    return as_table((folder / "predictions.csv").read_text("utf-8"))


def results_of(folder):
    return json.loads((folder / "results.json").read_text("utf-8"))


def probabilities(table):
    return table.filter(regex="^p_").to_numpy()


def outputs_of(model, inputs):
    """Its probabilities or ratings."""
    table = model.predict(inputs, any_sound=True)
    return table[model.ratings].to_numpy() if model.ratings else probabilities(table)


def write_manifest(path, table):
    path.write_text(to_csv([table.columns, *table.itertuples(index=False)]), "utf-8")
    return path


def train_on(table, folder, *overrides):
    """Train on a table of clips, through a manifest beside the run's folder."""
    manifest = write_manifest(folder.with_name(f"{folder.name}.csv"), table)
    return ser_command("train", "data=manifest", f"data.path={manifest}", f"output_dir={folder}", *overrides)


RATINGS = {"arousal": (6, 5, 3, 1), "valence": (-1, 1, 0, -0.8)}  # of the synthetic voices' four labels
RATED = "data.ratings=[arousal,valence]"


def annotated(voices):
    """With made-up ratings, and a column of votes for each label. Every clip's majority is its label."""
    random, codes = np.random.default_rng(0), pd.factorize(voices["label"], sort=True)[0]
    ratings = {
        name: np.array(own)[codes] + random.normal(0, 0.1, len(codes)) for name, own in RATINGS.items()
    }
    votes = {
        f"n_{label}": 6 * (voices["label"] == label) + random.integers(0, 3, len(codes))
        for label in sorted(set(voices["label"]))
    }
    return voices.assign(**ratings, **votes)


def voted(table):
    return "data.votes={" + ",".join(f"{name[2:]}:{name}" for name in table if name.startswith("n_")) + "}"


def encode(path, wave, rate, codec, container=None):
    """Write mono float samples with one of FFmpeg's encoders."""
    with av.open(str(path), "w", format=container) as file:
        stream = file.add_stream(codec, rate=rate, layout="mono")
        stream.codec_context.bit_rate = 64_000
        frame = av.AudioFrame.from_ndarray(np.asarray(wave, np.float32)[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = rate, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def training_rows(labels, classes, **settings):
    """From facts about the clips, and settings of the context or its trainer."""
    facts, trainer = (
        {name: settings.pop(name) for name in names if name in settings}
        for names in (FACTS, vars(TrainerSettings()))
    )
    return TrainingRows(
        Classes(labels, classes), **facts, context=Context(trainer=TrainerSettings(**trainer), **settings)
    )


def stored(waves):
    """Waveforms as the feature store serves them."""

    def read(rows):
        own = [waves[row] for row in rows]
        return Frames(torch.cat(own)[:, None], torch.tensor(list(map(len, own))))

    return Inputs(
        read, torch.arange(len(waves)), torch.device("cpu"), torch.tensor(list(map(len, waves)))
    ).whole()


def extracted(feature, table, cache, device="cpu"):
    extractor = Extractor({"own": feature}, table, cache, torch.device(device))
    fill([extractor])
    return concatenate([extractor.value("own", content) for content in table["content"]])
