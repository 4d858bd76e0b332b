"""Training with CUDA graphs gives the same losses as eager training."""

from dataclasses import replace

import pytest
import torch

from medts.models import MODELS
from medts.training import checkpoint, fit
from medts.training.augment import AUGMENTATIONS
from medts.training.fit import train_network
from medts.training.machine import DeviceContext
from medts.training.method import Method
from medts.training.methods import METHODS
from medts.training.replay import CudaGraphRunner
from tests.training.jobs import make_job, make_sine_windows, make_step_windows

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a CUDA device")]


def get_losses(result):
    return [record.loss for record in result.history]


def assert_graph_matches_eager(method_class, job, monkeypatch):
    """Train `method_class` on `job` in float32, eagerly and with CUDA graphs, and compare the losses."""
    original_replay = torch.cuda.CUDAGraph.replay
    replay_count = 0

    def count_replay(graph):
        nonlocal replay_count
        replay_count += 1
        original_replay(graph)

    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", count_replay)
    graph_job = replace(job, device_context=DeviceContext.detect("float32"))
    eager_job = replace(graph_job, supports_cuda_graph=False, checkpoint_path=job.checkpoint_path.with_stem("eager"))
    expected_losses = get_losses(train_network(method_class, eager_job))
    assert replay_count == 0
    assert get_losses(train_network(method_class, graph_job)) == pytest.approx(expected_losses, rel=0.02, abs=1e-3)
    assert replay_count > 0


def test_cuda_graph_runner_uses_new_inputs_random_numbers_and_outputs_in_each_call():
    add_noise = CudaGraphRunner(lambda values: values + torch.rand_like(values))
    outputs = torch.stack([add_noise(torch.full((50,), float(index), device="cuda")) for index in range(6)])
    assert outputs.floor().tolist() == [[index] * 50 for index in range(6)]
    assert (outputs.frac().diff(dim=0).abs().mean(1) > 0.1).all()


@pytest.mark.parametrize("model", MODELS)
def test_fit_with_cuda_graphs_matches_eager_for_each_model(model, tmp_path, monkeypatch):
    make_windows = make_sine_windows if MODELS[model].task == "classification" else make_step_windows
    overrides = {"epochs": 4, "learning_rate": 1e-4, "warmup_share": 0.5, "final_rate_share": 0.1}
    job = make_job(tmp_path, make_windows, model, model_options={}, **overrides)
    assert_graph_matches_eager(Method, job, monkeypatch)


@pytest.mark.parametrize("method", METHODS)
def test_fit_with_cuda_graphs_matches_eager_for_each_method(method, tmp_path, monkeypatch):
    assert_graph_matches_eager(METHODS[method], make_job(tmp_path, epochs=4, teacher_decay=0.5), monkeypatch)


@pytest.mark.parametrize("augmentation", AUGMENTATIONS)
def test_fit_with_cuda_graphs_matches_eager_for_each_augmentation(augmentation, tmp_path, monkeypatch):
    job = make_job(tmp_path, epochs=4, augmentation=augmentation)
    assert_graph_matches_eager(METHODS["mean_teacher"], job, monkeypatch)


@pytest.mark.parametrize(("first_device", "resume_device"), [("cpu", "cuda"), ("cuda", "cpu"), ("cuda", "cuda")])
def test_fit_resumes_on_either_device(first_device, resume_device, tmp_path, monkeypatch):
    original_save = checkpoint.save_checkpoint

    def train_on_device(device_type, directory):
        job = make_job(directory, epochs=5, final_rate_share=0.1)
        return train_network(
            Method, replace(job, device_context=DeviceContext(torch.device(device_type), bfloat16=False))
        )

    def save_and_interrupt(state, path):
        original_save(state, path)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fit, "CHECKPOINT_INTERVAL_S", 0)
        patch.setattr(checkpoint, "save_checkpoint", save_and_interrupt)
        train_on_device(first_device, tmp_path)
    expected_losses = get_losses(train_on_device("cpu", tmp_path / "uninterrupted"))
    assert get_losses(train_on_device(resume_device, tmp_path)) == pytest.approx(expected_losses, rel=0.02)
