"""Evaluate the rules as a Great Expectations suite. A worker process hides the library's import time."""

import gc
import importlib.util
import math
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from medts.datasets.checks import Rule, RuleEvaluator
from medts.datasets.parallel import can_fork, open_process_pool


def evaluate_expectations(rules: Sequence[Rule], columns: Mapping[str, Sequence[float]]) -> list[list[int]]:
    """Return the indices in `columns` that violate each of `rules`. This is the pipeline's `RuleEvaluator`."""
    os.environ["GX_ANALYTICS_ENABLED"] = "false"  # read when the library is imported
    import great_expectations as gx
    import pandas as pd
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    expectations = [
        gx.expectations.ExpectColumnValuesToBeBetween(
            column=rule.column,
            min_value=rule.low if math.isfinite(rule.low) else None,
            max_value=rule.high if math.isfinite(rule.high) else None,
            description=rule.description,
        )
        for rule in rules
    ]
    batch = context.data_sources.pandas_default.read_dataframe(pd.DataFrame(columns, dtype=float))
    results = batch.validate(gx.ExpectationSuite("recordings", expectations), result_format="COMPLETE").results
    violations = {result.expectation.column: result.result["unexpected_index_list"] for result in results}
    return [violations[rule.column] for rule in rules]


@contextmanager
def start_rule_evaluator() -> Iterator[RuleEvaluator]:
    """Yield `evaluate_expectations`, run in a process that imports the library while this one reads recordings."""
    if not can_fork() or "great_expectations" in sys.modules:
        yield evaluate_expectations
        return
    with open_process_pool(1, _call_function) as submit:
        submit(_preload_library)  # whatever fails here fails again below
        yield lambda rules, columns: submit(evaluate_expectations, rules, columns).result()


def _call_function(function: Callable[..., Any], *arguments: object) -> Any:
    return function(*arguments)


def _preload_library() -> None:
    """Spare this short-lived process what a table in memory does not need, which is half of the library's import."""
    import scipy

    gc.disable()
    sys.modules.update(dict.fromkeys(("boto3", "botocore", "sqlalchemy")))  # type: ignore[arg-type]  # optional to it
    if "scipy.stats" not in sys.modules and (spec := importlib.util.find_spec("scipy.stats")) and spec.loader:
        spec.loader = importlib.util.LazyLoader(spec.loader)
        scipy.stats = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(scipy.stats)
    evaluate_expectations([Rule("", "value", "", "", high=0)], {"value": [0]})


# CPython gets its stack from the system in small pieces. The library's deep recursion would map and unmap one tens of
# thousands of times, which takes 0.4 s. A large frame gets a piece with room for all that it calls.
_preload_library.__code__ = _preload_library.__code__.replace(co_stacksize=1 << 16)
