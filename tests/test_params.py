import re

import pytest

from medts import params
from medts.errors import ConfigError
from medts.scaffold import PRESETS
from tests.workspaces import make_tiny_params

VALID_YAML = """\
datasets:
  ecg:
    source: simulated_ecg
    split: {exclude: ["007", "12"]}
own_datasets: {}
experiments:
  one: {dataset: ecg, model: r_u_net, labelled: 0.25, training: {learning_rate: 0.0001, drop_last: false}}
"""


def make_params_with(key, value):
    """Return `make_tiny_params()` with `value` at the dotted path `key`."""
    raw_config = section = make_tiny_params()
    *parent_keys, last_key = key.split(".")
    for parent_key in parent_keys:
        section = section.setdefault(parent_key, {})
    section[last_key] = value
    return raw_config


@pytest.mark.parametrize("preset", PRESETS)
def test_load_params_accepts_every_preset(preset):
    assert params.load_params(PRESETS[preset]).experiments


def test_repository_params_equal_demo_preset(request):
    assert (request.config.rootpath / "params.yaml").read_text() == PRESETS["demo"].read_text()


@pytest.mark.parametrize(
    ("key", "value", "expected_message"),
    [
        ("mirorr", "x", "unknown key 'mirorr'; did you mean 'mirror'?"),
        (
            "experiments.small.training.epohcs",
            3,
            "experiments.small.training: unknown key 'epohcs'; did you mean 'epochs'?",
        ),
        (
            "experiments.small.training.epochs",
            "many",
            "experiments.small.training.epochs: Input should be a valid integer",
        ),
        (
            "experiments.small.training.epochs",
            0,
            "experiments.small.training.epochs: Input should be greater than 0, found 0",
        ),
        (
            "experiments.small.training.averaging",
            "step",
            "training.averaging: unknown value 'step'; did you mean 'steps'?",
        ),
        (
            "experiments.small.training.augmentation",
            "ecg",
            "training.augmentation: unknown classification augmentation",
        ),
        (
            "experiments.small.model",
            "MedTS-TTT",
            "experiments.small.model: unknown model 'MedTS-TTT'; did you mean 'medts_ttt'?",
        ),
        ("experiments.small.model", "r_u_net", "experiments.small.model: r_u_net is for delineation"),
        ("experiments.small.model", "builtins:dict", "to be a subclass of torch.nn.Module"),
        ("experiments.small.model", "nets.absent:Net", "experiments.small.model: cannot import the model"),
        (
            "experiments.small.model_options.width",
            3,
            "small.model_options: unknown key 'width'; did you mean 'widths'?",
        ),
        ("experiments.small.model_options.widths", [], "small.model_options: compact_classifier cannot be built"),
        ("experiments.small.method", "fixmatch", "experiments.small.method: fixmatch is for delineation"),
        ("experiments.small.dataset", "eg", "experiments.small.dataset: unknown dataset 'eg'; did you mean 'eeg'?"),
        ("experiments.small.labelled", "1/0", "experiments.small.labelled: expected a fraction"),
        ("experiments.small.seeds", [1, 1], "experiments.small.seeds: expected different seeds"),
        ("experiments.a; rm x", {}, "experiments: expected a name of up to 64 letters"),
        ("datasets.eeg.source", "ptb-xl", "datasets.eeg.source: unknown source 'ptb-xl'; did you mean 'ptbxl'?"),
        ("datasets.eeg.source.subject", 3, "datasets.eeg.source: unknown key 'subject'; did you mean 'subjects'?"),
        ("datasets.eeg.source", {"name": "combined", "parts": ["ludb", "ptb"]}, "with one task"),
        ("datasets.eeg.source", {"name": "combined", "parts": ["ludb", "qt-db"]}, "did you mean 'qtdb'?"),
        ("datasets.eeg.benchmark", True, "datasets.eeg: the source 'simulated_eeg' has no benchmark"),
        ("datasets.eeg.preprocessing.lowpass_hz", 70, "datasets.eeg.preprocessing: expected highpass_hz < lowpass_hz"),
        ("datasets.eeg.split.test", 0.9, "datasets.eeg.split: validation + test must be under 1"),
        (
            "own_datasets.mine",
            {"source": "ludb"},
            "own_datasets.mine: a dataset whose source is 'ludb' belongs under datasets",
        ),
    ],
)
def test_parse_params_names_key_of_invalid_value(key, value, expected_message):
    with pytest.raises(ConfigError, match=re.escape(expected_message)):
        params.parse_params(make_params_with(key, value))


@pytest.mark.parametrize(
    "content",
    [
        VALID_YAML.replace("\n", "\r\n").encode(),
        VALID_YAML.encode("utf-8-sig"),
        VALID_YAML.encode("utf-16"),
        VALID_YAML.replace('"', "").encode(),
        VALID_YAML.replace("0.0001", "1e-4").replace("0.25", "1/4").replace("false", "no").encode(),
        f"# µV\n---\n{VALID_YAML}\n\n".encode(),
    ],
)
def test_load_params_accepts_encoding_and_syntax_variants(content, tmp_path):
    (tmp_path / "clean.yaml").write_text(VALID_YAML)
    (tmp_path / "params.yaml").write_bytes(content)
    assert params.load_params(tmp_path / "params.yaml") == params.load_params(tmp_path / "clean.yaml")


def test_parse_params_rejects_empty_file():
    with pytest.raises(ConfigError, match="found an empty file"):
        params.parse_params(None)


def test_load_params_rejects_duplicate_key(tmp_path):
    (tmp_path / "params.yaml").write_text(VALID_YAML + "  one: {dataset: ecg, model: resnet18_fcn}\n")
    with pytest.raises(ConfigError, match='duplicate key "one"'):
        params.load_params(tmp_path / "params.yaml")


@pytest.mark.parametrize(("old_text", "new_text"), [("one", "2024_01"), ("dataset: ecg", "dataset: 007")])
def test_load_params_rejects_name_that_dvc_parses_as_number(old_text, new_text, tmp_path):
    (tmp_path / "params.yaml").write_text(VALID_YAML.replace(old_text, new_text))
    with pytest.raises(ConfigError, match=f'Write it as "{new_text.split()[-1]}"'):
        params.load_params(tmp_path / "params.yaml")


def test_parse_params_applies_protocol_deviations_only_to_benchmark():
    raw_config = {"benchmark": {"source": "ludb", "benchmark": True}, "default": {"source": "ludb"}}
    raw_config["modified"] = raw_config["benchmark"] | {"preprocessing": {"lowpass_hz": 30}}
    benchmark, default, modified = params.parse_params(
        {"datasets": raw_config, "own_datasets": {}, "experiments": {}}
    ).datasets.values()
    assert [dataset.is_benchmark for dataset in (benchmark, default, modified)] == [True, False, False]
    assert (benchmark.preprocessing.resampling, benchmark.preprocessing.unannotated) == ("fft", "flatten")
    assert (default.preprocessing.resampling, default.preprocessing.unannotated) == ("polyphase", "ignore")
    assert (default.split.method, default.checks.strict) == ("stratified", True)
