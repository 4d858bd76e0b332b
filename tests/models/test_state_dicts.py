"""Golden values for state-dict keys and shapes. A changed digest means that users' saved weights no longer load."""

import hashlib
import json

import pytest
import torch

from medts.models import MODELS, build

SHIPPED_DELINEATOR_OPTIONS = {"widths": [24, 32, 48, 80, 96], "dilations": [2, 5], "dropout": 0.2, "compressed": True}
GOLDEN_DIGESTS = [
    ("medts_ttt", {}, "9f5f77feadd4"),
    ("compact_classifier", {}, "1f43ee5f37f1"),
    ("autoformer", {}, "0c526f5270df"),
    ("crossformer", {}, "2480d6b5802f"),
    ("fedformer", {}, "39c097592f11"),
    ("informer", {}, "6d45a4809e78"),
    ("itransformer", {}, "492a0d1d27f2"),
    ("patchtst", {}, "fbb5f921a5d2"),
    ("transformer", {}, "a57ad30b9f46"),
    ("medformer", {}, "7fff34ebea13"),
    ("medgnn", {}, "41b468361472"),
    ("r_u_net", {}, "c868a7a7c7b9"),
    ("resnet18_fcn", {}, "1416e39fcb94"),
    ("resnet18_wide_fcn", {}, "54807b869543"),
    ("vit_tiny_fcn", {}, "8deb0f9758c3"),
    ("compact_delineator", {}, "98e92c08fe08"),
    ("medts_ttt", {"mixer": "vanilla"}, "66fdfbb53fbb"),
    ("medts_ttt", {"mixer": "none"}, "e7e610963354"),
    ("medts_ttt", {"gated": False}, "daf95b6fbf24"),
    ("medts_ttt", {"gated": False, "mixer": "vanilla"}, "3dfb5feb4583"),
    ("medts_ttt", {"stem": "paper"}, "46c82fd7fbee"),
    ("compact_classifier", {"widths": [8, 8, 16, 32]}, "3ab031e0289d"),
    ("medformer", {"patches": [4, 4, 16]}, "feeeba10f1be"),
    ("medgnn", {"resolutions": [3, 5]}, "e1d40630e82c"),
    ("r_u_net", {"skips": False}, "c1dd48cda80f"),
    ("compact_delineator", {"dilations": []}, "0d54b2481b18"),
    ("compact_delineator", SHIPPED_DELINEATOR_OPTIONS, "8f5d431f8600"),
]


@pytest.mark.parametrize(("model_name", "options", "expected_digest"), GOLDEN_DIGESTS, ids=str)
def test_build_preserves_state_dict_keys_and_shapes(model_name, options, expected_digest):
    with torch.device("meta"):
        network = build(model_name, channels=3, samples=250, classes=4, **options)
    shape_by_key = {key: list(tensor.shape) for key, tensor in network.state_dict().items()}
    actual_digest = hashlib.sha256(json.dumps(shape_by_key, sort_keys=True).encode()).hexdigest()[:12]
    assert actual_digest == expected_digest, f"the state dict is now {shape_by_key}"


def test_golden_digests_cover_default_options_of_every_model():
    assert {model_name for model_name, options, _ in GOLDEN_DIGESTS if not options} == set(MODELS)
