"""Does the front end learn? Fills docs/learned.md, and draws docs/filters.png.

SER_DATA=/corpora python benchmarks/learned_front_end.py RUNS [rates] [berlin]
"""

import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from tables import ROOT, fill, markdown, sweep

import ser
from ser.cli.config import compose
from ser.cli.methods import build_method
from ser.data.corpora import RAVDESS, Berlin
from ser.evaluation.statistics import interval, paired_test
from ser.features.constant_q import ConstantQModulation
from ser.features.filterbank import CochlearFilterbank
from ser.features.modulation import GaborModulation

RATES = (0.003, 0.02, 0.1)
HEADS = ("gamma_ecoc", "softmax")
METHODS = ("stm", "stm_learned", "cqt_learned")
FOLDS = 3
PANELS = ("cochlear centres", "cochlear bandwidths", "constant-Q kernels", "Gabor rates", "Gabor widths")


def run(runs: Path, name: str, table: pd.DataFrame, tested: pd.Series, overrides: str) -> Path:
    """One split, so that nothing is refitted on all clips. Returns the run's folder."""
    manifest = runs / f"{name}.csv"
    clips = table[["path", "label", "speaker"]].assign(split=np.where(tested, "test", "train"))
    clips.to_csv(manifest, index=False)
    data = f"data=manifest data.path={shlex.quote(str(manifest))}"
    return sweep(runs, f"{data} 'heads=[{','.join(HEADS)}]' {overrides}")[0][0]


def predictions(folders: list[Path], head: str) -> pd.DataFrame:
    return pd.concat(pd.read_csv(each / "predictions.csv", dtype=str) for each in folders).query(
        "head == @head"
    )


@torch.no_grad()
def filters(modules: torch.nn.Module) -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
    """Each learned quantity: its filters' frequencies (filters,), and its values (filters, numbers)."""
    found = {}
    for each in modules.modules():
        if isinstance(each, CochlearFilterbank):
            found["cochlear centres"] = each.centres, each.centres[:, None]
            found["cochlear bandwidths"] = each.centres, each.bandwidths[:, None]
        elif isinstance(each, ConstantQModulation):
            kernels = torch.cat([each.transform.cqt_kernels_real, each.transform.cqt_kernels_imag], dim=1)
            found["constant-Q kernels"] = torch.tensor(each.transform.frequencies), kernels.flatten(1)
        elif isinstance(each, GaborModulation):
            found["Gabor rates"] = each.rates, each.rates[:, None]
            found["Gabor widths"] = each.rates, each.width_scale[:, None]
    return found


def moves(method: str, folder: Path) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each filter's starting frequency, and its change in percent: of a kernel, the change's norm."""
    before = filters(build_method(compose([f"method={method}"])).trunk)
    found = {}
    for kind, (_, after) in filters(ser.load(folder / "model.safetensors").pipeline.trunk).items():
        hertz, start = before[kind]
        change = (after - start)[:, 0] if start.shape[1] == 1 else (after - start).norm(dim=1)
        found[kind] = hertz.numpy(), (100 * change / start.norm(dim=1)).numpy()
    return found


def rates(runs: Path) -> None:
    table = RAVDESS().clips().table.query("speaker <= '12'")
    rows = []
    for rate in (0, *RATES):
        method = f"method=stm_learned method.filter_learning_rate={rate}" if rate else "method=stm"
        folder = run(runs, "ravdess", table, table["speaker"] > "08", method)
        scores = [f"{100 * interval(predictions([folder], head)).value:.1f}" for head in HEADS]
        moved = f"{np.median(abs(moves('stm_learned', folder)['cochlear centres'][1])):.1f}" if rate else "0"
        rows.append([rate or "fixed (`stm`)", *scores, moved])
    header = ["filters' rate", *(f"UAR, `{head}`" for head in HEADS), "median move of a centre, %"]
    fill("learned.md", "rates", markdown(header, rows))


def berlin(runs: Path) -> None:
    table = Berlin().clips().table
    fold_of = pd.factorize(table["speaker"], sort=True)[0] % FOLDS
    folders = {
        method: [
            run(runs, f"berlin{fold}", table, fold_of == fold, f"method={method}") for fold in range(FOLDS)
        ]
        for method in METHODS
    }
    rows = []
    for method, own in folders.items():
        found = [interval(predictions(own, head)) for head in HEADS]
        test = paired_test(*(predictions(each, HEADS[0]) for each in (own, folders["stm"])))
        scores = [f"{100 * each.value:.1f} ({100 * each.low:.1f} to {100 * each.high:.1f})" for each in found]
        rows.append([f"`{method}`", *scores, "" if method == "stm" else f"{test.p:.2f}"])
    header = ["method", *(f"UAR, `{head}`" for head in HEADS), f"p against `stm`, `{HEADS[0]}`"]
    fill("learned.md", "berlin", markdown(header, rows))
    draw(folders)


def draw(folders: dict[str, list[Path]]) -> None:
    figure = Figure(figsize=(10, 5.4), dpi=100, layout="constrained")
    panels = figure.subplot_mosaic(
        [[name for name in PANELS[:3] for _ in "12"], [n for n in PANELS[3:] for _ in "123"]]
    )
    for method, colour in zip(METHODS[1:], ("#0072b2", "#d55e00"), strict=True):
        for fold, folder in enumerate(folders[method]):
            for kind, points in moves(method, folder).items():
                panels[kind].semilogx(
                    *points, ".-", color=colour, lw=0.6, ms=3, label=None if fold else method
                )
    for kind, axes in panels.items():
        ticks = [2, 8, 32, 128] if kind.startswith("Gabor") else [100, 200, 400, 800, 1600]
        axes.set(title=kind, xlabel="at the start, Hz", ylabel="change, %")
        axes.set_xticks(ticks, map(str, ticks))
        axes.minorticks_off()
        axes.axhline(0, color="grey", lw=0.6)
    panels["Gabor rates"].legend()
    figure.savefig(ROOT / "docs" / "filters.png")


if __name__ == "__main__":
    (place := Path(sys.argv[1]).resolve()).mkdir(parents=True, exist_ok=True)
    for part in sys.argv[2:] or ("rates", "berlin"):
        {"rates": rates, "berlin": berlin}[part](place)
