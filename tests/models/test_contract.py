"""The behaviour that training and inference require of every model in `MODELS`."""

import re
from dataclasses import dataclass, field

import pytest
import safetensors.torch
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from medts.models import MODELS, build
from medts.models.scaling import standardise_channels

BATCH_SIZE = 4
CHANNEL_COUNT = 3
CLASS_COUNT = 4
SAMPLE_COUNTS = {"classification": 45, "delineation": 125}  # Odd, and not a multiple of any classifier's patch size.

# In Crossformer, attention over a single token does not depend on the query and key projections.
ZERO_GRADIENT_PATTERNS = {"crossformer": r"(distribute|over_time\.mixer)\.(query|key)\."}


@dataclass
class ModelCase:
    name: str
    options: dict = field(default_factory=dict)

    def __str__(self):
        return "-".join([self.name, *(f"{key}={value}" for key, value in self.options.items())])

    @property
    def task(self):
        return MODELS[self.name].task

    @property
    def sample_count(self):
        return SAMPLE_COUNTS[self.task]

    def build_network(self):
        return build(self.name, channels=CHANNEL_COUNT, samples=self.sample_count, classes=CLASS_COUNT, **self.options)

    def make_windows(self):
        return standardise_channels(torch.randn(BATCH_SIZE, CHANNEL_COUNT, self.sample_count))

    def make_labels(self):
        """Return one class per window or, for delineation, one per sample that changes at the window's midpoint."""
        labels = torch.arange(BATCH_SIZE) % CLASS_COUNT
        if self.task == "classification":
            return labels
        class_offsets = torch.linspace(0, 1, self.sample_count).round().long()
        return (labels[:, None] + class_offsets) % CLASS_COUNT


MODEL_CASES = [
    *map(ModelCase, MODELS),
    ModelCase("medts_ttt", {"mixer": "vanilla"}),
    ModelCase("medts_ttt", {"mixer": "none"}),
    ModelCase("medts_ttt", {"gated": False}),
    ModelCase("medts_ttt", {"stem": "paper"}),
    ModelCase("compact_delineator", {"dropout": 0.1, "compressed": True}),
]


@pytest.fixture(params=MODEL_CASES, ids=str)
def case(request):
    torch.manual_seed(0)
    return request.param


@pytest.fixture
def trained_network(case):
    """Return the network in evaluation mode after one step, which updates zero weights and running statistics."""
    network = case.build_network()
    F.cross_entropy(network(case.make_windows()), case.make_labels()).backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
    torch.optim.SGD(network.parameters(), lr=0.01).step()
    return network.eval()


@pytest.mark.parametrize("training", [True, False], ids=["train", "eval"])
def test_forward_returns_logits_per_label_without_modifying_input(case, training):
    windows = case.make_windows()
    original_windows = windows.clone()
    logits = case.build_network().train(training)(windows)
    assert logits.shape == (BATCH_SIZE, CLASS_COUNT, *case.make_labels().shape[1:])
    assert logits.isfinite().all()
    assert torch.equal(windows, original_windows)


def test_forward_returns_finite_logits_for_zero_input(case):
    network = case.build_network().eval()
    assert network(torch.zeros_like(case.make_windows())).isfinite().all()


@pytest.mark.parametrize(
    "use_bfloat16", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["float32", "bfloat16"]
)
def test_backward_computes_gradient_for_every_parameter(case, use_bfloat16):
    network = case.build_network()
    with torch.autocast("cpu", torch.bfloat16, enabled=use_bfloat16):
        loss = F.cross_entropy(network(case.make_windows()), case.make_labels())
    loss.backward()
    for name, parameter in network.named_parameters():
        assert parameter.grad is not None and parameter.grad.isfinite().all(), name
        # Skip vectors, because a later normalisation can cancel a bias exactly.
        if parameter.ndim > 1 and not re.search(ZERO_GRADIENT_PATTERNS.get(case.name, "^$"), name):
            assert parameter.grad.any(), name


@pytest.mark.slow
def test_training_overfits_one_batch(case):
    network = case.build_network()
    windows, labels = case.make_windows(), case.make_labels()
    optimiser = torch.optim.Adam(network.parameters(), lr=3e-4, fused=True)
    target_loss = 0.3  # A uniform prediction has a loss of ln 4 = 1.39.
    for _ in range(100):
        loss = F.cross_entropy(network(windows), labels)
        if loss < target_loss:
            break
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    assert loss < target_loss


@torch.no_grad()
def test_state_dict_round_trip_preserves_logits(case, trained_network):
    state_dict = {name: tensor.contiguous() for name, tensor in trained_network.state_dict().items()}
    serialised_weights = safetensors.torch.save(state_dict)
    with torch.device("meta"):
        restored_network = case.build_network()
    restored_network.to_empty(device="cpu").load_state_dict(safetensors.torch.load(serialised_weights))
    windows = case.make_windows()
    assert_close(restored_network.eval()(windows), trained_network(windows))


@torch.no_grad()
def test_forward_is_deterministic_and_batch_independent_in_eval_mode(case, trained_network):
    windows = case.make_windows()
    batch_logits = trained_network(windows)
    assert torch.equal(trained_network(windows), batch_logits)
    per_window_logits = torch.cat([trained_network(window[None]) for window in windows])
    assert_close(per_window_logits, batch_logits, atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_forward_in_bfloat16_approximates_float32(case, trained_network):
    windows = case.make_windows()
    float32_logits = trained_network(windows)
    with torch.autocast("cpu", torch.bfloat16):
        error = trained_network(windows) - float32_logits
    assert error.norm() < 0.1 * float32_logits.norm()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a CUDA device")
def test_forward_on_cuda_matches_cpu_and_has_finite_gradients(case, trained_network):
    windows = case.make_windows()
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        expected = trained_network(windows)
        assert_close(trained_network.cuda()(windows.cuda()).cpu(), expected, atol=1e-3, rtol=1e-3)
    with torch.autocast("cuda", torch.bfloat16):
        loss = F.cross_entropy(trained_network.train()(windows.cuda()), case.make_labels().cuda())
    gradients = torch.autograd.grad(loss, list(trained_network.parameters()))
    assert all(gradient.isfinite().all() for gradient in gradients)
