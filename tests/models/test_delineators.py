"""The delineation networks, their convolution and interpolation layers, and input z-scoring."""

from copy import deepcopy

import pytest
import torch
from torch.testing import assert_close

from benchmarks.reference_r_u_net import ReferenceRUNet
from medts.models import build, convolution
from medts.models.convolution import MIN_MATMUL_CHANNELS, build_convolution, convert_to_image, interpolate_time
from medts.models.scaling import standardise_channels


def count_parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


def build_delineator(model_name):
    torch.manual_seed(0)
    return build(model_name, channels=1, samples=2500, classes=4).eval()


def compute_output_and_gradients(module, x):
    """Return `module(x)`, then the gradients of its sum of squares with respect to `x` and each parameter."""
    output = module(x)
    return output, *torch.autograd.grad(output.square().sum(), (x, *module.parameters()))


@pytest.fixture
def force_matmul(monkeypatch):
    """Enable the matrix-product convolutions on every CPU and for every input size."""
    monkeypatch.setattr(convolution, "IS_COMPUTE_BOUND", True)
    monkeypatch.setattr(convolution, "MIN_MATMUL_TIME_STEPS", 0)


@pytest.mark.parametrize(
    ("model_name", "expected_encoder_count", "expected_decoder_count"),
    [
        ("r_u_net", 3_843_904, 1_034_244),
        ("resnet18_fcn", 3_843_904, 197_380),
        ("resnet18_wide_fcn", 3_843_904, 1_035_268),
        ("vit_tiny_fcn", 5_363_762 - 384, 74_500),  # Without the final norm, which the benchmark never applies.
    ],
)
def test_delineator_has_published_parameter_count(model_name, expected_encoder_count, expected_decoder_count):
    network = build_delineator(model_name)
    assert count_parameters(network.encoder) == expected_encoder_count
    assert count_parameters(network.decoder) == expected_decoder_count


def test_compact_delineator_has_at_most_a_tenth_of_r_u_net_parameters():
    compact_count = count_parameters(build_delineator("compact_delineator"))
    assert 10 * compact_count <= count_parameters(build_delineator("r_u_net"))


@pytest.mark.parametrize("length", [4999, 5120, 7001])
def test_compact_delineator_is_independent_of_input_length(length):
    network = build_delineator("compact_delineator")
    x = torch.randn(1, 1, 9000)
    x[..., 6000:] *= 50
    logits = network(x[..., :length])
    assert logits.shape == (1, 4, length)
    assert_close(logits[..., :2500], network(x)[..., :2500], atol=1e-5, rtol=0)


def test_compact_delineator_is_scale_invariant():
    network = build_delineator("compact_delineator")
    x = torch.randn(1, 1, 1000)
    assert_close(network(x * 1000), network(x / 1000), atol=1e-5, rtol=0)


def test_standardise_channels_handles_small_scales_offsets_and_constants():
    x = torch.randn(2, 3, 100)
    expected = (x - x.mean(-1, keepdim=True)) / x.std(-1, correction=0, keepdim=True)
    assert_close(standardise_channels(x * 1e-6), expected)
    assert_close(standardise_channels(x + 100), standardise_channels(x), atol=1e-4, rtol=0)
    assert not standardise_channels(torch.full((1, 1, 99), 0.1)).any()


@pytest.mark.parametrize("length", [1, 2, 6, 7, 25])
@pytest.mark.parametrize(
    ("kernel_size", "stride", "dilation"),
    [(3, 1, 1), (5, 1, 1), (7, 1, 1), (1, 2, 1), (3, 2, 1), (5, 2, 1), (3, 1, 6)],
)
def test_matmul_convolution_matches_torch_convolution(force_matmul, length, kernel_size, stride, dilation):
    torch.manual_seed(0)
    layer = build_convolution(MIN_MATMUL_CHANNELS, 5, kernel_size, stride, dilation).double()
    image = convert_to_image(torch.randn(3, MIN_MATMUL_CHANNELS, length, dtype=torch.double)).requires_grad_()
    actual = compute_output_and_gradients(layer.train(), image)
    expected = compute_output_and_gradients(layer.eval(), image)
    assert actual[0].grad_fn.name() != expected[0].grad_fn.name() == "ConvolutionBackward0"
    assert_close(actual, expected)


@pytest.mark.parametrize(("input_length", "output_length"), [(1, 3), (5, 5), (79, 157), (25, 100)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.double, 1e-12), (torch.bfloat16, 0.03)])
def test_interpolate_time_in_training_matches_torch_interpolation(input_length, output_length, dtype, tolerance):
    torch.manual_seed(0)
    image = convert_to_image(torch.randn(3, 4, input_length, dtype=dtype)).requires_grad_()
    actual = interpolate_time(image, output_length, training=True)
    expected = interpolate_time(image, output_length, training=False)
    assert_close(actual, expected, atol=tolerance, rtol=tolerance)
    actual_gradient = torch.autograd.grad(actual.square().sum(), image)
    expected_gradient = torch.autograd.grad(expected.square().sum(), image)
    assert_close(actual_gradient, expected_gradient, atol=tolerance, rtol=tolerance)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_exported_network_accepts_another_batch_size(force_matmul):
    network = build_delineator("resnet18_fcn")
    x = torch.randn(3, 1, 250)
    program = torch.export.export(network, (x[:2],), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    assert_close(program.module()(x), network(x), atol=1e-4, rtol=1e-4)


@pytest.mark.slow
def test_r_u_net_compiled_as_full_graph_matches_eager_training(force_matmul):
    network = build_delineator("r_u_net").double().train()
    network.decoder.classify[0].p = 0.0  # Eager and compiled dropout sample different masks.
    compiled_network = torch.compile(deepcopy(network), backend="eager", fullgraph=True)
    x = torch.randn(2, 1, 64, dtype=torch.double, requires_grad=True)
    actual = compute_output_and_gradients(compiled_network, x)
    assert actual[0].shape == (2, 4, 64)
    assert_close(actual, compute_output_and_gradients(network, x), atol=1e-3, rtol=1e-4)
    assert_close(list(compiled_network.buffers()), list(network.buffers()))


@pytest.mark.parametrize("training", [False, True])
def test_r_u_net_matches_reference_implementation(force_matmul, training):
    network = build_delineator("r_u_net").train(training)
    reference_network = ReferenceRUNet(4).train(training)
    network.decoder.classify[0].p = reference_network.head[0].p = 0.0
    state_dict = reference_network.state_dict()
    for key, tensor in zip(list(state_dict), network.state_dict().values(), strict=True):
        state_dict[key] = tensor.reshape(state_dict[key].shape)
    reference_network.load_state_dict(state_dict)
    x = torch.randn(2, 1, 2500)
    assert_close(network(x), reference_network(x), atol=1e-4, rtol=1e-4)
