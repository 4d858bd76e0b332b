"""What each stage left."""

from ruamel.yaml import YAML

from medts.hashing import compute_tree_sha256


def read_stage_outputs(project):
    """Each stage's outputs, in the order in which the stages first ran."""
    stages = YAML(typ="safe").load(project.root / "dvc.lock")["stages"]
    return {name: [out["path"] for out in stage["outs"]] for name, stage in stages.items()}


def hash_outputs(project, paths):
    return {path: compute_tree_sha256(project.root / path) for path in paths}


def list_file_sizes(project, paths):
    files = (file for path in paths for file in (project.root / path, *(project.root / path).rglob("*")))
    return sorted(file.stat().st_size for file in files if file.is_file())
