"""The commands of docs/own-recordings.md, as written."""

import re
import shlex

import numpy as np
import soundfile
from encoders import stand_in_for_ready
from support import ROOT, encode, results_of, ser_command

NAMES = {"anger": "angry", "happiness": "happy", "neutral": "calm", "sadness": "sad"}


def test_the_guide_runs(voices, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stand_in_for_ready(tmp_path / "start", monkeypatch)  # tests download nothing
    rows = ["File;Emotion;Speaker"]
    for number, clip in enumerate(voices.itertuples()):
        label, wave = NAMES[clip.label], soundfile.read(clip.path)[0]
        for folder in ["labelled", "new"] if clip.speaker == "voice3" else ["clips"]:
            (tmp_path / folder / label).mkdir(parents=True, exist_ok=True)
            encode(tmp_path / folder / label / f"{clip.speaker}_{number}.m4a", wave, 16_000, "aac")
        if clip.speaker != "voice3":
            rows.append(f"clips\\{label}\\{clip.speaker}_{number}.m4a;{label};{clip.speaker}")
    (tmp_path / "clips.csv").write_text("\r\n".join(rows), "utf-8-sig")
    soundfile.write("call.wav", np.tile(np.pad(wave, 8_000), 3), 16_000)

    page = (ROOT / "docs" / "own-recordings.md").read_text("utf-8").replace("\\\n", "")
    commands = [line for block in re.findall(r"```sh\n(.*?)```", page, re.S) for line in block.splitlines()]
    assert len(commands) == 9
    for command in commands:
        program, *arguments = shlex.split(command)
        assert program == "ser"
        assert ser_command(*arguments).succeeded().out
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names := {})
    assert names["table"]["prediction"][0] in NAMES.values()
    assert results_of(tmp_path / "runs" / "upset")["data"]["labels"] == {"calm": 12, "upset": 24}
