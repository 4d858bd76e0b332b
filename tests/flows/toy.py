"""A workspace whose graph has the real one's shape, and whose stages take no time."""

import shutil
from pathlib import Path

from ruamel.yaml import YAML

from tests.workspaces import Project

INPUTS = {"prepare": "source.txt", "train-a": "prepare.out", "train-b": "prepare.out", "score-a": "train-a.out"}


class Toy(Project):
    @classmethod
    def create(cls, root):
        toy = super().create(root)
        stages = {
            name: {
                "cmd": f"python toy_stage.py {name} {source}",
                "deps": [source, "code"],
                "outs": [f"{name}.out"],
                "meta": {"device": name.startswith("train"), "portable": name.startswith("train")},
            }
            for name, source in INPUTS.items()
        }
        YAML(typ="safe").dump({"stages": stages}, root / "dvc.yaml")
        shutil.copy(Path(__file__).with_name("toy_stage.py"), root)
        (root / "code").mkdir()
        toy.write("code/model.py", "width = 1")
        toy.write("source.txt", "first")
        return toy

    def write(self, name, text):
        (self.root / name).write_text(text)

    def read(self, name):
        return (self.root / name).read_text()

    def hold(self, *stages):
        """These stages stop half-way until they are let go."""
        for stage in stages:
            self.write(f"{stage}.hold", "")

    def release_stages(self):
        for hold in list(self.root.glob("*.hold")):
            hold.unlink()

    def exit_with(self, stage, *codes):
        """The exit codes of the stage's next attempts."""
        self.write(f"{stage}.exit", " ".join(map(str, codes)))

    @property
    def started(self):
        return sorted(self.read("started.log").split()) if (self.root / "started.log").exists() else []
