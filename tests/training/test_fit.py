"""The training loop: convergence, resuming, early stopping, schedules, compilation and precision."""

import logging
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from medts.errors import TrainingError
from medts.training import checkpoint, fit, forward, progress
from medts.training.augment.base import IGNORE_INDEX
from medts.training.fit import train_network
from medts.training.machine import DeviceContext
from medts.training.method import Method
from medts.training.methods import METHODS
from medts.training.methods.consistency import Consistency
from medts.training.methods.mean_teacher import MeanTeacher
from medts.training.methods.pseudo_labels import PseudoLabels
from medts.training.recipe import TrainingConfig, get_default_training_config
from tests.training.jobs import make_job, make_sine_windows

MIN_TRAINED_SCORE = 0.5
"""Random predictions have a mean IoU of 0.14."""


class SimulatedKill(BaseException):
    pass


class OracleTeacher(nn.Module):
    """Predicts the true classes of `make_step_windows` with high confidence."""

    def forward(self, signals):
        class_means = torch.arange(4, device=signals.device)[:, None] - 1.5
        return -10 * (signals - class_means).square()


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_train_network_converges_with_each_method(method, tmp_path):
    result = train_network(METHODS[method], make_job(tmp_path, steps_per_epoch=12))
    assert result.best.validation_score > MIN_TRAINED_SCORE


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_train_network_converges_without_labels_only_with_a_semi_supervised_method(method, tmp_path, monkeypatch):
    for method_class in (Consistency, MeanTeacher, PseudoLabels):
        monkeypatch.setattr(method_class, "teacher_network", OracleTeacher())
    job = make_job(tmp_path, steps_per_epoch=12)
    job.labelled_windows.targets[:] = IGNORE_INDEX
    validation_score = train_network(METHODS[method], job).best.validation_score
    if method == "supervised":
        assert validation_score < MIN_TRAINED_SCORE
    else:
        assert validation_score > MIN_TRAINED_SCORE


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="some CUDA kernels are non-deterministic")
@pytest.mark.parametrize(("method", "kill_after_saves"), [*((method, 2) for method in METHODS), ("st_plus_plus", 5)])
def test_fit_resumes_an_interrupted_run_bit_identically(method, kill_after_saves, tmp_path, monkeypatch, caplog):
    overrides = {"augmentation": "semisegecg", "averaging": "steps", "warmup_share": 0.2, "final_rate_share": 0.1}
    expected = train_network(METHODS[method], make_job(tmp_path / "uninterrupted", **overrides))
    original_save = checkpoint.save_checkpoint
    save_count = 0

    def save_and_kill(state, path):
        nonlocal save_count
        original_save(state, path)
        save_count += 1
        if save_count == kill_after_saves:
            raise SimulatedKill

    monkeypatch.setattr(fit, "CHECKPOINT_INTERVAL_S", 0)
    monkeypatch.setattr(checkpoint, "save_checkpoint", save_and_kill)
    with pytest.raises(SimulatedKill):
        train_network(METHODS[method], make_job(tmp_path, **overrides))
    with caplog.at_level(logging.INFO):
        actual = train_network(METHODS[method], make_job(tmp_path, **overrides))
    assert "resuming after epoch 2" in caplog.text
    assert actual.history == expected.history
    torch.testing.assert_close(actual.weights, expected.weights, atol=0, rtol=0)


def test_fit_restarts_if_the_checkpoint_is_corrupt(tmp_path, caplog):
    job = make_job(tmp_path)
    expected_score = train_network(Method, job).best.validation_score
    content = bytearray(job.checkpoint_path.read_bytes())
    middle = len(content) // 2
    content[middle : middle + 400] = bytes(range(200)) * 2
    job.checkpoint_path.write_bytes(content)
    assert train_network(Method, job).best.validation_score == pytest.approx(expected_score, abs=0.01)
    assert "run.pt: the checkpoint is corrupt" in caplog.text


def test_train_network_depends_on_the_seed(tmp_path):
    first_result, second_result = (train_network(Method, make_job(tmp_path / str(seed), seed=seed)) for seed in (1, 2))
    assert first_result.history != second_result.history


def test_fit_stops_early_and_returns_the_weights_of_the_best_epoch(tmp_path, monkeypatch):
    scores = iter([0.2, 0.6, 0.5, 0.600001, 0.1, 0.9])
    weights_by_epoch = []

    def record_weights_and_score(network, _job):
        weights_by_epoch.append({name: tensor.cpu().clone() for name, tensor in network.state_dict().items()})
        return next(scores)

    monkeypatch.setattr(fit, "compute_validation_score", record_weights_and_score)
    result = train_network(Method, make_job(tmp_path, epochs=50, patience=3))
    assert (len(result.history), result.best.epoch) == (5, 2)
    torch.testing.assert_close(result.weights, weights_by_epoch[1], check_stride=False)


def test_fit_averages_the_epochs_without_changing_the_trained_weights(tmp_path, monkeypatch):
    biases = []

    class BiasRecorder(Method):
        def finish_epoch(self, epoch_number):
            biases.append(self.network.head.bias.detach().cpu().clone())

    monkeypatch.setattr(fit, "compute_validation_score", lambda *_: len(biases))  # The last epoch is the best.
    averaged_result = train_network(BiasRecorder, make_job(tmp_path / "averaged", averaging="epochs"))
    unaveraged_result = train_network(BiasRecorder, make_job(tmp_path / "unaveraged"))
    torch.testing.assert_close(averaged_result.weights["head.bias"], torch.stack(biases[:3]).mean(0))
    torch.testing.assert_close(unaveraged_result.weights["head.bias"], biases[2], atol=1e-3, rtol=0)


def test_fit_raises_if_the_loss_diverges(tmp_path):
    with pytest.raises(TrainingError, match=r"loss became .* Lower training\.learning_rate, which is 1e\+30"):
        train_network(Method, make_job(tmp_path, learning_rate=1e30, clip_norm=None))


@pytest.mark.parametrize(
    ("method", "overrides", "expected_steps"),
    [
        ("supervised", {}, 3),
        ("supervised", {"drop_last": True}, 2),
        ("supervised", {"fewest_steps": 7}, 7),
        ("supervised", {"drop_last": True, "batch_size": 32}, 1),
        ("mean_teacher", {"batch_size": 4}, 5),
    ],
)
def test_fit_makes_one_pass_per_epoch_over_the_labelled_or_unlabelled_set(method, overrides, expected_steps, tmp_path):
    result = train_network(METHODS[method], make_job(tmp_path, epochs=1, **overrides))
    assert result.history[0].step == expected_steps


def test_compute_learning_rate_follows_the_benchmark_schedules():
    config = get_default_training_config("r_u_net", "delineation")
    learning_rates = [config.compute_learning_rate(fraction) for fraction in (0, 0.05, 0.1, 0.55, 1)]
    assert learning_rates == pytest.approx([0, 5e-4, 1e-3, 5.5e-4, 1e-4])
    assert TrainingConfig().compute_learning_rate(0) == TrainingConfig().compute_learning_rate(0.7) == 1e-4


def test_fit_logs_the_step_and_the_remaining_time(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(progress, "LOG_INTERVAL_S", 0)
    with caplog.at_level(logging.INFO):
        train_network(Method, make_job(tmp_path, patience=None))
    assert "step 5 of 9, loss" in caplog.text
    assert " s left" in caplog.text


@pytest.mark.slow
def test_fit_compiles_one_graph_and_matches_the_eager_losses(tmp_path, monkeypatch):
    device_context = DeviceContext.detect("float32")
    if not device_context.can_compile:
        pytest.skip("requires a C++ compiler")
    monkeypatch.setitem(fit.MIN_SAMPLES_TO_COMPILE, device_context.device.type, 0)
    job = make_job(tmp_path, make_sine_windows, "medts_ttt", {"width": 16, "layers": 2, "heads": 2}, learning_rate=1e-3)
    eager_job = replace(job, device_context=device_context)
    initial_graph_count = torch._dynamo.utils.counters["stats"]["unique_graphs"]
    compiled_result = train_network(
        Method, replace(eager_job, compile_layers=True, checkpoint_path=tmp_path / "compiled.pt")
    )
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == initial_graph_count + 1
    expected_losses = [record.loss for record in train_network(Method, eager_job).history]
    assert [record.loss for record in compiled_result.history] == pytest.approx(expected_losses, abs=1e-3)


@pytest.mark.parametrize(
    ("is_native", "precision", "expected"), [(True, "auto", True), (False, "auto", False), (True, "float32", False)]
)
def test_detect_selects_bfloat16_only_if_it_is_native_and_allowed(is_native, precision, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": is_native})
    assert DeviceContext.detect(precision).bfloat16 is expected


def test_predict_in_batches_is_independent_of_the_other_windows(tmp_path):
    job = make_job(tmp_path, make_sine_windows, "medts_ttt", {"layers": 2})
    network = job.build_network().to(job.device_context.device).eval()
    batch_logits = forward.predict_in_batches(network, job.labelled_windows, job.device_context)
    single_logits = forward.predict_in_batches(network, job.labelled_windows.subset(np.array([11])), job.device_context)
    np.testing.assert_allclose(single_logits[0], batch_logits[11], atol=1e-6)
