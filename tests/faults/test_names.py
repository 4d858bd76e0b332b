"""Whatever a user names stays text."""

import logging

import pytest

from medts.console import handle_command_errors
from tests.own.files import write_edf
from tests.workspaces import make_tiny_params, parse_executed_stages

pytestmark = pytest.mark.slow

SHELL = "a b;touch ran $(touch ran) `touch ran` '\""


def test_forced_stage_passes_no_rejected_name_to_shell(study):
    given = make_tiny_params()
    study.write_params(given | {"experiments": {"a;touch ran": given["experiments"]["small"]}})
    result = study.run("dvc", "repro", "--force", "--single-item", "evaluate", check=False)
    assert parse_executed_stages(result.stdout) == ["evaluate@a;touch ran"]
    assert result.returncode
    assert not (study.root / "ran").exists()


def test_stages_accept_shell_characters_in_directory_name(workspace):
    source = {"name": "folder", "task": "classification", "recordings": SHELL, "labels": f"{SHELL}.csv"}
    project = workspace(params={"own_datasets": {"mine": {"source": source}}})
    write_edf(project.root / SHELL / "$(touch ran).edf")
    (project.root / f"{SHELL}.csv").write_text("file,subject,label\n$(touch ran).edf,1,`touch ran`\n")
    assert project.repro("scan") == ["configure", "scan@mine"]
    assert not list(project.root.rglob("ran"))


def test_error_message_escapes_terminal_control_characters(capsys):
    with handle_command_errors():
        logging.getLogger("medts.any").warning("%s:\nµV", "\x1b[2J.edf")
    assert capsys.readouterr().err == "\\x1b[2J.edf:\nµV\n"
