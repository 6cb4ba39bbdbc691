"""A setting acts or is refused: the default method, sweeps of text, sizes, and `--help`."""

import shlex
import shutil

import pytest
from support import QUICK, SIMPLE, results_of, ser_command

from ser.cli import launch, train
from ser.cli.config import Catalogue, compose
from ser.cli.methods import build_method, build_tuned
from ser.stages.scaling import Standardise

CNN = "method.branches.modulation.stages.cnn"


@pytest.fixture
def jobs(monkeypatch, tmp_path):
    """The configurations that a command would train, once their methods are built."""
    built = []

    def build(config, _):
        build_tuned(config)
        built.append(config)
        return tmp_path, {"data": {"synthetic": False}}

    def composed(*arguments):
        built.clear()
        ser_command("train", *arguments).succeeded()
        return list(built)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(launch, "_run", build)
    monkeypatch.setattr(launch, "_run_apart", build)
    monkeypatch.setattr(
        train,
        "_summarise",
        lambda done, faults, own=train._summarise: own([o for o in done if o.error], faults),
    )
    return composed


@pytest.mark.parametrize(
    ("command", "methods"),
    [
        ("", "stm_wide"),
        ("data=berlin", "auditory"),
        ("method=hybrid", "hybrid"),
        ("experiment=demo_vq", "vq"),
        ("experiment=berlin_stm", "stm"),
        ("-m data=demo,berlin", "stm_wide auditory"),
        ("-m data=berlin,demo method=vq", "vq vq"),
        ("-m data=berlin,ravdess method.use=null", "auditory auditory"),
    ],
)
def test_the_default_method_follows_the_data(jobs, command, methods):
    expected = [compose([f"method={name}"])["method"] for name in methods.split()]
    assert [job.method for job in jobs(*command.split())] == expected


@pytest.mark.parametrize(
    "command",
    [
        "data=berlin method=stm,stm_wide method.epochs=5",
        "data=berlin method=glob(stm*,exclude=*learned) method.epochs=5",
        "experiment=berlin_stm,ravdess_stm method.epochs=5",
        "data=berlin,ravdess method=stm method.epochs=5 data.download=false",
    ],
)
def test_a_sweep_takes_the_settings_of_its_swept_choices(jobs, command):
    assert [job.method.epochs for job in jobs("-m", *command.split())] == [5, 5]


def test_no_paper_depends_on_the_default_method():
    default = compose(["data=berlin"])["method"]
    for name in Catalogue().files("experiment"):
        assert compose([f"experiment={name}", "data=berlin"])["method"] != default


@pytest.mark.parametrize(
    "setting",
    [
        "method.epochs=5",
        "++method.epochs=5",
        f"{CNN}.hidden=64",
        "+method.branches.modulation.feature.q=4",
        "~method.branches.entropies",
        "method.use=[modulation]",
        "heads=[softmax]",
        "head.gamma_ecoc.pooled=true",
        "tune={method.epochs:[1,2]}",
        f"tune={{{CNN}.hidden:[8,16]}}",
        "tune={head.gamma_ecoc.levels:[5,9]}",
    ],
)
def test_a_setting_of_stm_says_to_add_its_method(jobs, setting):
    refusal = ser_command("train", "data=berlin", setting).refused("add method=stm_wide")
    assert jobs("data=berlin", setting, refusal.err.split()[-1])


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (f"{CNN}.hiden=5", "no such setting"),
        ("+epochs=3", "epochs would do nothing"),
        ("head.svm.c=3", "'heads=[svm]'"),
        ("-m seed=0,1 head.svm.c=3", "'heads=[svm]'"),
        ("distortion.noise.seed=3", "'augment=[noise]'"),
        ("inner_folds=3", "without tune"),
        ("data.sample_seed=3", "without data.sample"),
        ("method.use=[entropies] heads=[gamma] method.epochs=3", "method.epochs would do nothing"),
        (f"{CNN}.epochs=2 method.epochs=3", "method.epochs would do nothing"),
        ("method.epochs=3 tune={method.epochs:[1,2]}", "both set and tuned"),
        ("+method.branches.entropies.stage.log=1", "stages"),
        ("method=best_fused method.use=[encoder]", "method.fuse.auditory.use"),
        ("-m seed=0,1 --cfg job", "Leave out -m"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(jobs, command, words):
    ser_command("train", *command.split()).refused(words)


@pytest.mark.parametrize(
    "command",
    [
        "method=mfcc_by_gender head.rbf_vote.voter.epochs=1 method.cepstra.c0=false",
        "test_distortion=noise distortion.noise.seed=3",
        "tune={augment:[[],[noise]]} distortion.noise.seed=3 inner_folds=2",
        "-m method=stm,hybrid head.svm.c=3",
        "-m heads=[svm],[gamma] head.svm.c=3",
    ],
)
def test_a_setting_that_acts_in_a_roundabout_way_is_taken(jobs, command):
    assert jobs(*command.split())


def test_each_member_of_a_fusion_has_the_methods_stages_before_its_own():
    config = compose(["method=hybrid_unselected", "heads=[fused]"])
    member = {"head": config["head"]["svm"], "stages": {"pca": {"_target_": "ser.stages.projection.PCA"}}}
    config["method"]["fuse"] = {"one": member, "other": member}
    (first, pca), (second, _) = (trunk.stages for trunk in build_method(config).trunk.trunks)
    assert isinstance(first, Standardise) and pca.kind == "pca" and first is not second


def test_softmax_refuses_to_read_one_of_two_networks(jobs):
    second = "+method.branches.again=${method.branches.modulation}"
    ser_command("train", second).refused("softmax", "modulation, again")
    assert jobs(second, "heads=[gamma]")


@pytest.mark.parametrize(
    ("setting", "values"),
    [
        ("data.root=a,b c", ["a", "b c"]),
        ("data.root=01,خشم,${x}", ["01", "خشم", "${x}"]),
        ("data.root=calls, 2024", ["calls, 2024"]),
        ("data.root='x,y'", ["x,y"]),
        ("data.root='calls, 2024',b", ["calls, 2024", "b"]),
        (r"data.speaker_pattern=^(\d{1,3}),x", [r"^(\d{1,3}),x"]),
        (r"data.speaker_pattern='(\d{1,3})','(\w)\.'", [r"(\d{1,3})", r"(\w)\."]),
        ("data.label_map={a:b,c:d},{a:null}", [[["a", "b"], ["c", "d"]], [["a", None]]]),
    ],
)
def test_text_settings_sweep(jobs, tmp_path, setting, values):
    (tmp_path / "calls, 2024").mkdir()
    key = setting.partition("=")[0].removeprefix("data.")
    assert [job.data[key] for job in jobs("-m", *SIMPLE, "data=folder", setting)] == values


def test_encoders_sweep_but_only_in_a_sweep(jobs, monkeypatch):
    monkeypatch.setitem(globals(), "build_tuned", lambda _: None)  # these encoders do not exist
    command = ["method=whisper", "method.encoder=a/b,c/d", "output_dir=x,y"]
    assert [(job.method.encoder, job.output_dir) for job in jobs("-m", *command)] == [
        ("a/b", "x,y"),
        ("c/d", "x,y"),
    ]
    assert [job.method.encoder for job in jobs(*command)] == ["a/b,c/d"]


@pytest.mark.parametrize(
    "command",
    [
        f"{CNN}.hidden",
        f"{CNN}.filters",
        f"{CNN}.outputs",
        "+method.branches.modulation.feature.channels",
        "method=cqt_learned method.channels",
        "heads=[mlp] head.mlp.units",
        "heads=[gamma] head.gamma.levels",
        "method=mfcc head.rbf_vote.voter.units",
        "method=mfcc method.cepstra.coefficients",
        "method=mfcc +method.cepstra.bands",
        "method=vq method.quantise.words",
        "method=vq_frames method.summary.points",
        "method=plca method.words.words",
        "method=plca method.components.components",
        "method=hybrid +method.branches.wavelet.feature.levels",
        "trainer.devices",
    ],
)
def test_an_absurd_size_is_refused_in_one_line(jobs, command):
    outcome = ser_command("train", *f"{command}=100000000".split())
    assert outcome.refused(command.rpartition(".")[2], "100000000").err.count("\n") == 1


def test_sizes_are_held_against_the_machines_memory(jobs, monkeypatch):
    large = [f"{CNN}.hidden=200000", f"{CNN}.filters=1024"]
    monkeypatch.setattr("os.sysconf", {"SC_PHYS_PAGES": 2**22, "SC_PAGE_SIZE": 2**12}.get)
    assert jobs(*large)
    monkeypatch.setattr("os.sysconf", {"SC_PHYS_PAGES": 2**18, "SC_PAGE_SIZE": 2**12}.get)
    ser_command("train", *large).refused("hidden=200000", "2 GB")


def test_a_suggested_command_works_when_pasted(voices_folder, tmp_path):
    folder = shutil.copytree(voices_folder, tmp_path / "Ann's clips csv")
    fix = ser_command("train", folder).refused().err.partition("write: ")[2]
    ser_command(
        "train", *shlex.split(fix), *SIMPLE, "protocol=holdout", f"output_dir={tmp_path}/run"
    ).succeeded()
    assert results_of(tmp_path / "run")["data"]["clips"] == 64
    fix = ser_command("train", *QUICK, "data=folder", "data.root=my", "clips").refused().err
    assert shlex.split(fix.partition("quotes: ")[2]) == ["data.root=my clips"]


def test_help_lists_the_methods_on_a_screen(tmp_path):
    (tmp_path / "method").mkdir()
    (tmp_path / "method" / "mine.yaml").write_text("# @package method\n# My own bands. More words.\n")
    lines = ser_command("train", "--config-dir", tmp_path, "--help").succeeded().out.splitlines()
    assert len(lines) < 50 and max(map(len, lines)) <= 100
    described = dict(line.split(maxsplit=1) for line in lines if line[:2] == "  " and line[2] != " ")
    assert described["mine"] == "My own bands" and described.keys() >= Catalogue().files("method").keys()
