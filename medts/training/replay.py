"""CUDA graph capture and replay. The networks are so small that kernel launch overhead dominates an eager step."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

WARMUP_CALL_COUNT = 2
"""Eager calls before capture, in which libraries select kernels and the optimiser allocates its state."""


class _CapturedGraph(NamedTuple):
    """A graph with the tensors that each replay reads and overwrites."""

    graph: torch.cuda.CUDAGraph
    static_inputs: list[Tensor]
    static_output: Tensor


class CudaGraphRunner:
    """Captures `function` in one CUDA graph per combination of input shapes, and replays the graph when called.

    `function` must not synchronise with the GPU, and its Python control flow must be the same in every call.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function = function
        self.stream = torch.cuda.Stream()
        self.call_counts: Counter[tuple[torch.Size, ...]] = Counter()
        self.captured_graphs: dict[tuple[torch.Size, ...], _CapturedGraph] = {}

    def __call__(self, *inputs: Tensor) -> Tensor:
        shapes = tuple(tensor.shape for tensor in inputs)
        self.call_counts[shapes] += 1
        if self.call_counts[shapes] <= WARMUP_CALL_COUNT:
            return self._run_warmup(*inputs)
        if shapes not in self.captured_graphs:
            self.captured_graphs[shapes] = self._capture_graph(*inputs)
        graph, static_inputs, static_output = self.captured_graphs[shapes]
        for static_input, tensor in zip(static_inputs, inputs, strict=True):
            static_input.copy_(tensor)
        graph.replay()
        return static_output.clone()

    def _run_warmup(self, *inputs: Tensor) -> Tensor:
        """Call `function` eagerly on the capture stream, since libraries allocate a workspace per stream."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            output = self.function(*inputs)
        torch.cuda.current_stream().wait_stream(self.stream)
        return output

    def _capture_graph(self, *inputs: Tensor) -> _CapturedGraph:
        """Record the kernels that `function` launches on copies of `inputs`, without executing them."""
        graph = torch.cuda.CUDAGraph()
        static_inputs = [tensor.clone() for tensor in inputs]
        with torch.cuda.graph(graph, stream=self.stream):
            static_output = self.function(*static_inputs)
        return _CapturedGraph(graph, static_inputs, static_output)
