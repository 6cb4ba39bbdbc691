"""What counts as speech, and a call's utterances: `python benchmarks/speech.py`.

Needs the five corpora and ESC-10 (as `sounds/`) in SER_DATA, and Debian's asterisk-moh-opsound-wav.
"""

import argparse
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import soxr
from conditions import under
from tables import fill, markdown, sweep

import ser
from ser import SAMPLE_RATE
from ser.audio.activity import find_speech
from ser.audio.recording import Recording
from ser.audio.utterances import find_utterances
from ser.data.corpora import CORPORA
from ser.support.files import data_folder
from ser.support.threads import side_by_side

MUSIC = Path("/usr/share/asterisk/moh")
VOCAL = ("baby-cry", "person-sneeze")
CALL_RATE, TURNS = 8_000, 100


def wave_of(path: Path | str) -> np.ndarray:
    return np.concatenate(list(Recording(Path(path)).stream()))


def made_sounds() -> Iterator[np.ndarray]:
    """Tones, hum, dialling, sweeps, noise of three colours, and scraps."""
    random = np.random.default_rng(0)
    for seconds in (0.5, 3, 30):
        time = np.arange(int(seconds * SAMPLE_RATE)) / SAMPLE_RATE
        for hertz in np.geomspace(50, 4000, 12):
            tone = np.sin(2 * np.pi * hertz * time)
            yield from (
                tone,
                np.sign(tone),
                tone * (time % 1 < 0.4),
                np.sin(np.pi * hertz * time**2 / seconds),
            )
        for hertz in (50, 60, 100, 120):
            yield sum(np.sin(2 * np.pi * hertz * order * time) / order for order in range(1, 8))
        yield np.sin(2 * np.pi * 440 * time) + np.sin(2 * np.pi * 480 * time)
        for slope in (0, 0.5, 1):
            spectrum = np.fft.rfft(random.normal(size=len(time)))
            yield np.fft.irfft(spectrum / np.arange(1, len(spectrum) + 1) ** slope)
    yield from (random.normal(size=size) for size in (2, 10, 100, 1000))


def detection() -> str:
    def share(waves: Iterable[np.ndarray]) -> tuple[int, str]:
        found = list(side_by_side(lambda wave: find_speech(wave).found, waves))
        return len(found), f"{np.mean(found):.1%}"

    music = [wave_of(path) for path in sorted(MUSIC.glob("*.wav"))]
    sounds = sorted((data_folder() / "sounds").glob("*/*"))
    rows = [
        (name, *share(map(wave_of, CORPORA[name]().clips().table["path"])))
        for name in ("berlin", "ravdess", "savee", "emovo", "urdu")
    ]
    for seconds in (5, 30, 110):
        size = seconds * SAMPLE_RATE
        pieces = (wave[start : start + size] for wave in music for start in range(0, len(wave) - size, size))
        rows.append((f"hold music, {seconds} s", *share(pieces)))
    whole = [any(find_utterances([wave[:, None]])) for wave in music]
    rows.append(("hold music, whole pieces", len(whole), f"{np.mean(whole):.1%}"))
    rows.append(
        (
            "ESC-10 without babies and sneezes",
            *share(wave_of(p) for p in sounds if p.parent.name not in VOCAL),
        )
    )
    rows.append(("babies and sneezes", *share(wave_of(p) for p in sounds if p.parent.name in VOCAL)))
    rows.append(("tones, hiss and scraps", *share(made_sounds())))
    return markdown(["sound", "clips", "taken for speech"], rows)


def make_call(clips: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Two sides that take turns and at times overlap, with hiss, and 40 s of music in the middle."""
    random, music = np.random.default_rng(0), wave_of(sorted(MUSIC.glob("*.wav"))[0])[: 40 * SAMPLE_RATE]
    sides, turns, now, free = np.zeros((1200 * SAMPLE_RATE, 2), np.float32), [], SAMPLE_RATE, [0, 0]
    for number, clip in enumerate(clips.itertuples()):
        if number == len(clips) // 2:
            now = max(free)
            sides[now : now + len(music), 0] = 0.03 * music / music.std()
            now += len(music) + SAMPLE_RATE
        wave, channel = wave_of(clip.path), int(random.integers(2))
        start = max(now, free[channel])
        sides[start : start + len(wave), channel] = 0.03 * wave / wave.std()
        turns.append((channel, start / SAMPLE_RATE, (start + len(wave)) / SAMPLE_RATE))
        now = start + len(wave) + int(random.uniform(-0.3, 1.5) * SAMPLE_RATE)
        free[channel] = start + len(wave) + SAMPLE_RATE
    sides = sides[: max(free)]
    sides += under(np.float32([-0.03, 0.03]), random.normal(size=sides.shape), 35)
    soundfile.write(path, soxr.resample(sides, SAMPLE_RATE, CALL_RATE), CALL_RATE, "ULAW")
    return clips.assign(**pd.DataFrame(turns, clips.index, ["channel", "start", "end"]))


def call(runs: Path, corpus: str) -> list[object]:
    ((folder, _),) = sweep(runs, f"data={corpus} protocol=holdout")
    model, held_out = ser.load(folder / "model.safetensors"), pd.read_csv(folder / "predictions.csv")
    with tempfile.TemporaryDirectory() as scratch:
        turns = make_call(
            held_out.sample(frac=1, random_state=0).head(TURNS), path := Path(scratch) / "call.wav"
        )
        rows = model.predict(path, utterances=True)
    narrow = [(soxr.resample(wave_of(path), SAMPLE_RATE, CALL_RATE), CALL_RATE) for path in turns["path"]]
    alone = (model.predict(narrow)["prediction"].to_numpy() == turns["label"].to_numpy()).mean()
    own, theirs = (
        {name: table[name].to_numpy(float) for name in ("channel", "start", "end")} for table in (turns, rows)
    )
    meets = (own["channel"][:, None] == theirs["channel"]) & (
        np.minimum(own["end"][:, None], theirs["end"]) > np.maximum(own["start"][:, None], theirs["start"])
    )
    single = (meets.sum(axis=1) == 1) & (meets.sum(axis=0)[meets.argmax(axis=1)] == 1)
    right = rows["prediction"].to_numpy()[meets.argmax(axis=1)] == turns["label"].to_numpy()
    shares = single.mean(), (right & meets.any(axis=1)).mean(), alone
    return [corpus, len(turns), *(f"{each:.0%}" for each in shares), (~meets.any(axis=0)).sum()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs/speech"))
    runs = parser.parse_args().runs
    print(detected := detection())
    header = ["corpus", "utterances", "one row", "right in the call", "right alone at 8 kHz", "other rows"]
    print(calls := markdown(header, [call(runs, corpus) for corpus in ("berlin", "ravdess")]))
    fill("robustness.md", "detection", detected)
    fill("robustness.md", "calls", calls)
