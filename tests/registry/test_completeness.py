"""An audit of all releases fails in a repository that lacks some of them."""

import shutil
from contextlib import chdir

import pytest

from medts.cli.release import release
from tests.registry.study import TRAINING_SUBJECT, clone_workspace, retrain, run_git, set_remote

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def origin(trained_study, tmp_path_factory):
    """A workspace with v1.0.0 on the checked-out branch `main`, and v1.1.0 on the branch `side`."""
    directory = tmp_path_factory.mktemp("origin")
    project = trained_study.copy(directory / "workspace")
    set_remote(project, directory / "remote")
    with chdir(project.root):
        release()
        run_git(project, "switch", "--create", "side")
        retrain(project, seed=1)
        release()
    run_git(project, "switch", "--force", "main")
    return project


def assert_audits_fail(medts, expected_message):
    for arguments in (["--subject", TRAINING_SUBJECT], ["--all"]):
        result = medts("audit", *arguments, "--json")
        assert (result.code, result.out) == (1, "")
        assert "the release history is incomplete" in result.err
        assert expected_message in result.err


def count_audited_releases(medts):
    return len(medts("audit", "--subject", TRAINING_SUBJECT, "--json").json["releases"])


@pytest.mark.parametrize(
    ("clone_options", "fetch_command"),
    [
        (["--depth=1", "--branch=side"], "git fetch --unshallow --tags"),
        (["--single-branch"], "git fetch --tags origin"),
        (["--no-tags"], "git fetch --tags origin"),
    ],
)
def test_audit_rejects_partial_clone_until_fetched(origin, medts, tmp_path, monkeypatch, clone_options, fetch_command):
    clone = clone_workspace(origin, tmp_path / "clone", *clone_options)
    monkeypatch.chdir(clone.root)
    assert_audits_fail(medts, fetch_command)
    clone.run(*fetch_command.split())
    assert count_audited_releases(medts) == 2


@pytest.mark.parametrize("clone_option", ["--single-branch", "--no-tags"])
def test_audit_rejects_partial_clone_when_git_remote_is_unreachable(origin, medts, tmp_path, monkeypatch, clone_option):
    monkeypatch.chdir(clone_workspace(origin, tmp_path / "clone", clone_option).root)
    shutil.rmtree(tmp_path / "clone.git")
    assert_audits_fail(medts, "cannot be reached")


def test_audit_accepts_full_clone_when_git_remote_is_unreachable(origin, medts, tmp_path, monkeypatch):
    monkeypatch.chdir(clone_workspace(origin, tmp_path / "clone").root)
    shutil.rmtree(tmp_path / "clone.git")
    assert count_audited_releases(medts) == 2


def test_audit_rejects_release_commit_without_tag(origin, medts, tmp_path, monkeypatch):
    clone = clone_workspace(origin, tmp_path / "clone")
    monkeypatch.chdir(clone.root)
    for git_directory in (tmp_path / "clone.git", clone.root):
        run_git(clone, "-C", git_directory, "tag", "--delete", *run_git(clone, "tag"))
    assert_audits_fail(medts, "releases small, and has no tag")


def test_release_rejects_version_that_git_remote_already_has(origin, study, medts):
    run_git(study, "remote", "add", "origin", origin.root)
    assert "the git remote origin has the tag" in medts("release").err
    assert run_git(study, "tag") == []
