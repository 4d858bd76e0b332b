"""Find, hash and import the Python files that define a custom network."""

import ast
import builtins
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from pkgutil import resolve_name
from types import CodeType, ModuleType
from typing import Any
from uuid import uuid4

from medts.errors import ConfigError
from medts.hashing import compute_file_sha256, compute_fingerprint, compute_tree_sha256

NETS_PACKAGE = "nets"


@dataclass(frozen=True)
class NetworkSource:
    """The code that the import path `model`, such as `nets.mine:Net`, denotes under the directory `root`.

    If `in_workspace` is true, the code may import any module under `root`. Otherwise `root` is an installation
    directory, and only the network's top-level package belongs to the source.
    """

    model: str
    root: Path
    in_workspace: bool

    @property
    def module_name(self) -> str:
        return self.model.partition(":")[0]

    @property
    def module_file(self) -> Path | None:
        """The file of the network's module, or None if `root` does not contain it."""
        return _find_module_file(self.root, self.module_name)

    @cached_property
    def file_sha256(self) -> dict[str, str]:
        """The hashes of `module_file` and of its transitive imports, by path relative to `root`.

        Import statements are parsed and not executed. medts is not part of any source.
        """
        hashes: dict[str, str] = {}
        pending_modules = [self.module_name]
        while pending_modules:
            parts = pending_modules.pop().split(".")
            if parts[0] == "medts" or not (self.in_workspace or parts[0] == self.module_name.partition(".")[0]):
                continue
            for length in range(1, len(parts) + 1):  # Importing a module also executes its parent packages.
                file = _find_module_file(self.root, ".".join(parts[:length]))
                if file and (relative_path := file.relative_to(self.root)).as_posix() not in hashes:
                    hashes[relative_path.as_posix()] = compute_file_sha256(file)
                    pending_modules.extend(_list_imports(file, relative_path.parts[:-1]))
        return dict(sorted(hashes.items()))

    def compute_fingerprint(self, nets_directory: Path | None, *, include_imports: bool = True) -> str:
        """Return the `code_sha256` of an experiment, which covers `module_file` and all of `nets_directory`.

        `include_imports` adds the imported files outside both. Format 1 bundles did not cover those.
        """
        assert self.module_file
        hashes = [
            compute_tree_sha256(self.module_file),
            compute_tree_sha256(nets_directory, "*.py") if nets_directory else {},
        ]
        other_hashes = {
            path: digest
            for path, digest in self.file_sha256.items()
            if Path(path).parts[0] != NETS_PACKAGE and self.root / path != self.module_file
        }
        if include_imports and other_hashes:
            hashes.append(other_hashes)
        return compute_fingerprint(*hashes)

    def import_object(self) -> object:
        """Import the object that `model` names.

        Workspace code is imported into a new private package. Several versions of it can then coexist in one
        process, and a module that was imported before an edit is never reused.
        """
        if not self.in_workspace:
            return resolve_name(self.model)
        local_names = {NETS_PACKAGE, *(Path(path).parts[0].removesuffix(".py") for path in self.file_sha256)}
        return resolve_name(f"{_create_private_package(self.root, local_names)}.{self.model}")


def find_network_sources(model: str, workspace_root: Path | None, *, in_workspace: bool = False) -> list[NetworkSource]:
    """List the sources of `model` in `workspace_root` and on the import path, in that order, without importing any.

    `in_workspace` specifies how a source on the import path is treated; see `NetworkSource`.
    """
    top_level_name = model.partition(":")[0].partition(".")[0]
    if not top_level_name.isidentifier():
        return []
    sources = []
    if workspace_root and top_level_name != "medts":
        sources.append(NetworkSource(model, workspace_root, in_workspace=True))
    try:
        spec = find_spec(top_level_name)
    except ValueError:  # The module is already imported and has no spec, as with `__main__`.
        spec = None
    if spec:
        locations = spec.submodule_search_locations or ([spec.origin] if spec.origin else [])
        sources += [NetworkSource(model, Path(location).parent, in_workspace) for location in locations]
    return [source for source in sources if source.module_file]


def find_network_source(model: str, workspace_root: Path) -> NetworkSource:
    """Return the source of `model` that a stage imports."""
    if sources := find_network_sources(model, workspace_root):
        return sources[0]
    raise ConfigError(f"cannot find the Python file of the model {model!r}. Define it in a file under {NETS_PACKAGE}/.")


def hash_custom_model(model: str, workspace_root: Path) -> str:
    """Return the `code_sha256` of an experiment that trains `model`."""
    return find_network_source(model, workspace_root).compute_fingerprint(workspace_root / NETS_PACKAGE)


def _find_module_file(root: Path, module_name: str) -> Path | None:
    parts = module_name.split(".")
    if not all(part.isidentifier() for part in parts):
        return None
    path = root.joinpath(*parts)
    return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()), None)


def _list_imports(file: Path, package_parts: tuple[str, ...]) -> Iterator[str]:
    """Yield the absolute name of everything that `file` imports, including imports inside functions."""
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError:  # The file is still hashed; importing it reports the error.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent_parts = list(package_parts[: len(package_parts) - node.level + 1]) if node.level else []
            if node.module:
                parent_parts.append(node.module)
            yield from (".".join([*parent_parts, alias.name]) for alias in node.names)


def _create_private_package(root: Path, local_names: set[str]) -> str:
    """Register a package whose submodules are the modules under `root`, and return its name.

    Within those modules, an absolute import of one of `local_names` resolves to the private package.
    """
    package_name = f"_medts_network_{uuid4().hex}"

    def import_locally(
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        top_level_name = name.partition(".")[0]
        if level or top_level_name not in local_names:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{package_name}.{name}", globals, locals, fromlist)
        return module if fromlist else import_module(f"{package_name}.{top_level_name}")

    class PrivateLoader(SourceFileLoader):
        def get_code(self, fullname: str) -> CodeType:
            """Bypass `__pycache__`, which misses an edit that keeps the file's size and modification second."""
            return self.source_to_code(self.get_data(self.path), self.path)

        def exec_module(self, module: ModuleType) -> None:
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": import_locally}
            super().exec_module(module)

    class PrivateFinder:
        def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
            if not name.startswith(f"{package_name}."):
                return None
            spec = PathFinder.find_spec(name, path)
            if spec and isinstance(spec.loader, SourceFileLoader):
                spec.loader = PrivateLoader(name, spec.loader.path)
            return spec

    package_spec = ModuleSpec(package_name, None, is_package=True)
    package_spec.submodule_search_locations = [str(root.resolve())]
    sys.modules[package_name] = module_from_spec(package_spec)
    sys.meta_path.insert(0, PrivateFinder())
    return package_name
