"""The code that the CUDA tests and benchmarks import must also run on Python 3.12."""

import ast
from importlib.util import find_spec
from pathlib import Path

import grimp

GPU_ENTRY_MODULES = ("benchmarks.__main__", "benchmarks.classifier", "benchmarks.delineator", "benchmarks.networks")


def test_gpu_modules_parse_as_python_3_12():
    graph = grimp.build_graph("medts", "benchmarks", cache_dir=None)
    modules = {*GPU_ENTRY_MODULES, *graph.find_descendants("medts.models"), *graph.find_descendants("medts.training")}
    modules |= {imported for module in modules for imported in graph.find_upstream_modules(module)}
    assert "medts.inference.model" in modules
    for module in modules:
        path = Path(find_spec(module).origin)
        ast.parse(path.read_bytes(), path, feature_version=(3, 12))
