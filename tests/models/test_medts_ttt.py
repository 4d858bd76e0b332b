"""MedTS-TTT against the authors' recorded outputs, a reference implementation and autograd."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from benchmarks.reference_ttt import ReferenceMedTsTtt
from medts.errors import ConfigError
from medts.models import build
from medts.models.ttt import Clsa, VanillaTtt


def convert_upstream_tensors(upstream, token_count):
    """Convert the weights or gradients in `upstream` from the authors' keys and shapes to those of `MedTsTtt`."""
    converted = {
        "tokenizer.temporal.weight": upstream["temporal_conv.weight"][:, 0],
        "tokenizer.temporal.bias": upstream["temporal_conv.bias"],
        "tokenizer.spatial": upstream["spatial_conv.weight"][..., 0],
        "tokenizer.project.weight": upstream["proj.weight"].mT.flatten(1),
        "tokenizer.position": upstream["pos_embed"][0, :token_count],
    }
    for suffix in ("weight", "bias"):
        converted[f"tokenizer.norm.{suffix}"] = upstream[f"norm.{suffix}"]
        converted[f"head.{suffix}"] = upstream[f"classification_head.{suffix}"]
    for layer_index in {key.split(".")[1] for key in upstream if key.startswith("layers.")}:
        prefix = f"layers.{layer_index}."
        layer = {key.removeprefix(prefix): tensor for key, tensor in upstream.items()}
        converted_layer = {
            "norm.weight": layer["norm.weight"],
            "expand.weight": layer["in_proj.weight"],
            "taps": layer["conv.weight"][:, 0].T,
            "tap_bias": layer["conv.bias"],
            "gate_norm.weight": layer["norm_Gate.weight"],
            "reduce.weight": layer["out_proj.weight"],
            "mixer.qkv.weight": torch.cat([layer[f"ttt.{name}_proj.weight"] for name in "qkv"]),
            "mixer.out.weight": layer["ttt.o_proj.weight"],
            "mixer.weight": layer["ttt.W"][0],
            "mixer.bias": layer["ttt.b"][0],
            "mixer.norm_gain": layer["ttt.ln_w"][0],
            "mixer.norm_bias": layer["ttt.ln_b"][0],
            "mixer.rate.weight": layer["ttt.lr_w"],
            "mixer.rate.bias": layer["ttt.lr_b"],
        }
        converted |= {prefix + key: tensor for key, tensor in converted_layer.items()}
    return converted


def compute_logits_and_gradients(network, x, target):
    logits = network(x)
    F.cross_entropy(logits, target).backward()
    return logits, {name: parameter.grad for name, parameter in network.named_parameters()}


@pytest.fixture
def upstream_run(real_data):
    """Return the `input`, `target`, `logits`, `weight` and `grad` that were recorded from the authors' code."""
    with np.load(real_data / "medts-ttt-reference.npz") as archive:
        tensors = {key: torch.from_numpy(archive[key]) for key in archive}
    tensors = {key: tensor.float() if tensor.is_floating_point() else tensor for key, tensor in tensors.items()}
    del tensors["weight/spatial_conv.bias"]  # The authors allocate this parameter but never use it.
    groups = {
        group: {key.split("/")[1]: tensor for key, tensor in tensors.items() if key.startswith(f"{group}/")}
        for group in ("weight", "grad")
    }
    return tensors | groups


def test_medts_ttt_matches_upstream_logits_and_gradients(upstream_run):
    network = build("medts_ttt", channels=3, samples=61, classes=4, width=16, layers=2, heads=4)
    network.load_state_dict(convert_upstream_tensors(upstream_run["weight"], token_count=8))
    actual = compute_logits_and_gradients(network, upstream_run["input"], upstream_run["target"])
    expected = upstream_run["logits"], convert_upstream_tensors(upstream_run["grad"], token_count=8)
    assert_close(actual, expected, atol=1e-4, rtol=0)


def test_reference_implementation_matches_upstream_logits_and_gradients(upstream_run):
    reference_network = ReferenceMedTsTtt(3, 4, width=16, layers=2, heads=4)
    reference_network.load_state_dict(upstream_run["weight"])
    actual = compute_logits_and_gradients(reference_network, upstream_run["input"], upstream_run["target"])
    assert_close(actual, (upstream_run["logits"], upstream_run["grad"]), atol=1e-4, rtol=0)


def test_medts_ttt_matches_reference_implementation_with_default_options():
    torch.manual_seed(0)
    reference_network = ReferenceMedTsTtt(12, 5)
    network = build("medts_ttt", channels=12, samples=250, classes=5)
    network.load_state_dict(convert_upstream_tensors(reference_network.state_dict(), token_count=32))
    x, target = torch.randn(3, 12, 250), torch.tensor([0, 4, 2])
    reference_logits, reference_gradients = compute_logits_and_gradients(reference_network, x, target)
    expected = reference_logits, convert_upstream_tensors(reference_gradients, token_count=32)
    assert_close(compute_logits_and_gradients(network, x, target), expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("gated", "valid_width"), [(True, 8), (False, 16)])
def test_medts_ttt_rejects_odd_head_width_and_names_required_multiple(gated, valid_width):
    arguments = {"channels": 3, "samples": 40, "classes": 2, "heads": 8, "gated": gated}
    assert build("medts_ttt", width=valid_width, **arguments).head.in_features == valid_width
    with pytest.raises(ConfigError, match=f"width must be a multiple of {valid_width}, .* found {valid_width // 2}"):
        build("medts_ttt", width=valid_width // 2, **arguments)


def test_apply_paper_stem_matches_two_convolutions_with_gelu():
    tokenizer = build("medts_ttt", channels=3, samples=40, classes=2, width=16, stem="paper").tokenizer
    x = torch.randn(2, 3, 40)
    feature_map = F.conv2d(x[:, None], tokenizer.temporal.weight[:, None], tokenizer.temporal.bias, padding=(0, 12))
    expected = F.conv2d(F.gelu(feature_map), tokenizer.spatial[..., None])[:, :, 0].mT
    assert_close(tokenizer.apply_paper_stem(x), expected)


def build_random_mixer(mixer_class):
    """Build a float64 `mixer_class` with two heads of width 4 and no parameter at its initial value."""
    mixer = mixer_class(8, head_count=2).double()
    torch.manual_seed(0)
    for parameter in mixer.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return mixer


def split_qkv_by_head(mixer, x):
    """Return (query, key, value) for each head of `mixer`, for the first window of `x`."""
    queries, keys, values = mixer.project_qkv(x)
    return zip(queries[0], keys[0], values[0], strict=True)


def apply_inner_norm(mixer, head, prediction):
    return F.layer_norm(prediction, prediction.shape[-1:], mixer.norm_gain[head, 0], mixer.norm_bias[head, 0], 1e-6)


def compute_inner_gradients(mixer, head, weight, bias, key, value):
    """Return autograd's gradients for `weight` and `bias` of the inner loss, summed over the tokens of `key`."""
    weight, bias = weight.detach().requires_grad_(), bias.detach().requires_grad_()
    loss = (apply_inner_norm(mixer, head, key @ weight + bias) - (value - key)).square().sum() / 2
    return torch.autograd.grad(loss, (weight, bias))


def test_clsa_takes_one_gradient_step_on_all_tokens():
    mixer = build_random_mixer(Clsa)
    x = torch.randn(1, 7, 8, dtype=torch.float64)
    head_outputs = []
    for head, (query, key, value) in enumerate(split_qkv_by_head(mixer, x)):
        learning_rate = mixer.rate(x[0].mean(0))[head].sigmoid() / 4
        weight, bias = mixer.weight[head], mixer.bias[head]
        weight_gradient, bias_gradient = compute_inner_gradients(mixer, head, weight, bias, key, value)
        prediction = query @ (weight - learning_rate * weight_gradient) + bias - learning_rate * bias_gradient
        head_outputs.append(query + apply_inner_norm(mixer, head, prediction))
    assert_close(mixer(x)[0], mixer.out(torch.cat(head_outputs, 1)))


def test_vanilla_ttt_accumulates_token_gradients_at_mini_batch_start_weights():
    token_count, mini_batch_size = 38, 16
    mixer = build_random_mixer(VanillaTtt)
    x = torch.randn(1, token_count, 8, dtype=torch.float64)
    angles = (torch.arange(token_count) % mini_batch_size)[:, None] / torch.tensor([1, 100], dtype=torch.float64)

    def rotate_pairs(tokens):
        pairs = torch.view_as_complex(tokens.reshape(token_count, 2, 2))
        return torch.view_as_real(pairs * torch.exp(1j * angles)).flatten(1)

    head_outputs = []
    for head, (query, key, value) in enumerate(split_qkv_by_head(mixer, x)):
        query, key = rotate_pairs(query), rotate_pairs(key)
        learning_rates = mixer.rate(x[0])[:, head].sigmoid() / 4
        weight, bias = mixer.weight[head], mixer.bias[head]
        token_outputs = []
        for index in range(token_count):
            position = index % mini_batch_size
            if position == 0:
                start_weight, start_bias = weight, bias
                weight_update = bias_update = 0
            weight_gradient, bias_gradient = compute_inner_gradients(
                mixer, head, start_weight, start_bias, key[index], value[index]
            )
            weight_update = weight_update + learning_rates[index] * weight_gradient
            bias_update = bias_update + learning_rates[index] * bias_gradient
            scale = (1 / (position + 1) + mixer.position_offset[position]).clamp(min=0)
            weight = start_weight - scale * weight_update
            bias = start_bias - scale * bias_update
            token_outputs.append(query[index] + apply_inner_norm(mixer, head, query[index] @ weight + bias))
        head_outputs.append(torch.cat(token_outputs))
    assert_close(mixer(x)[0], mixer.out(mixer.norm(torch.cat(head_outputs, 1))), atol=1e-4, rtol=1e-4)
