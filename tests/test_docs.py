"""The manual names everything that a user can type, and shows nothing that does not exist."""

import inspect
import re
from functools import cache
from importlib.util import find_spec
from pkgutil import resolve_name

import pytest
from dvc.cli import parse_args
from ruamel.yaml import YAML

from medts import models, params
from medts.cli import app
from medts.datasets.checks import Checks
from medts.datasets.split_config import SplitConfig
from medts.datasets.table import SOURCES, parse_source
from medts.params import DatasetEntry, Sections
from medts.scaffold import PRESETS
from medts.signals.preprocessing import Preprocessing
from medts.training.experiment import Experiment
from medts.training.methods import METHODS
from medts.training.recipe import TrainingConfig
from tests.manual import PAGES, ROOT, find_code_blocks, parse_commands
from tests.workspaces import Project

MANUAL = "".join(PAGES.values())
BRACKETS = str.maketrans("", "", "[]")
GROUPS = {
    "Top level": Sections,
    "A dataset": DatasetEntry,
    "`checks`": Checks,
    "`split`": SplitConfig,
    "`preprocessing`": Preprocessing,
    "An experiment": Experiment,
    "`training`": TrainingConfig,
}


@pytest.mark.parametrize("heading", GROUPS)
def test_parameters_page_lists_exactly_the_config_keys(heading):
    section = PAGES[ROOT / "docs" / "parameters.md"].split(f"## {heading}\n")[1].split("\n#")[0]
    assert re.findall(r"^\| `(\w+)`", section, re.MULTILINE) == list(GROUPS[heading].model_fields)


def test_every_model_method_source_and_preset_is_named():
    options = {key for path in SOURCES.values() for key in resolve_name(path).model_fields}
    assert [
        name for name in (*models.MODELS, *METHODS, *SOURCES, *PRESETS, *options) if f"`{name}`" not in MANUAL
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", PAGES[page])
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("model", models.MODELS)
def test_every_option_of_a_model_is_named(model):
    options = set(inspect.signature(models.import_network_class(model)).parameters) - {"channels", "samples", "classes"}
    assert [name for name in options if not re.search(rf"`{name}\b", MANUAL)] == []


@pytest.mark.parametrize("command", [name for name in app if not name.startswith("-")])
def test_every_flag_of_a_command_is_named(command):
    pages = "".join(text for text in PAGES.values() if f"medts {command}" in text)
    arguments = app[command].assemble_argument_collection()
    flags = {one.name.split(".")[0] for one in arguments if one.name.startswith("--") and not one.is_positional_only()}
    assert pages
    assert [flag for flag in flags if flag not in pages and f"`{flag[2:].replace('-', '_')}`" not in pages] == []


@cache
def read_usage(*command):
    return Project(ROOT).run(*command, "--help", COLUMNS="200").stdout


def find_documented_commands(page):
    """Each command in a block or in the text, with its optional parts."""
    in_text = re.findall(r"(?<!`)`((?:medts|dvc|make|python -m) [^`]+)`", PAGES[page])
    return parse_commands(
        "\n".join([*find_code_blocks(page, "sh"), *(" ".join(one.split()) for one in in_text)]).translate(BRACKETS)
    )


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documented_commands_and_flags_exist(page):
    for words in find_documented_commands(page):
        flags = {re.split("[.=]", word)[0] for word in words if word.startswith("--")} - {"--help"}
        match words:
            case ["medts", command, *_] if command != "--help":
                arguments = app[command].assemble_argument_collection()
                assert flags <= {name.split(".")[0] for one in arguments for name in one.names}, words
            case ["dvc", *arguments] if words in parse_commands("\n".join(find_code_blocks(page, "sh"))):
                assert parse_args(arguments).func
            case ["make", target]:
                assert f"\n{target}:" in (ROOT / "Makefile").read_text()
            case ["python", "-m", module, *rest]:
                assert find_spec(module), words
                if flags:
                    text = read_usage("python", "-m", module, *rest[: module == "flows.start"])
                    assert flags <= set(re.findall(r"--[\w-]+", text)), words


def test_the_examples_of_parameters_are_valid(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "nets").mkdir()
    for block in (block for page in PAGES for block in find_code_blocks(page, "python") if block.startswith("# nets/")):
        (tmp_path / block.split()[1]).write_text(block)
    demo, checked = YAML(typ="safe").load(PRESETS["demo"]), 0
    for block in (block for page in PAGES for block in find_code_blocks(page, "yaml") if "work_pool" not in block):
        given = YAML(typ="safe").load(block)
        if "source" in given:
            local = parse_source(given["source"], "source").local
            given = {"own_datasets" if local else "datasets": {"shown": given}}
        checked += bool(params.parse_params({"datasets": demo["datasets"]} | given))
    assert checked > 5
