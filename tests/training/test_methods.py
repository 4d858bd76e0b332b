"""Each method's loss, compared with its closed form on a minimal input."""

from dataclasses import replace
from math import exp, log

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from medts.errors import TrainingError
from medts.training.job import EpochRecord, FitResult
from medts.training.methods import METHODS, reco, st_plus_plus
from medts.training.methods.pseudo_labels import PseudoLabels
from tests.training.jobs import make_job

SIGNALS = torch.zeros(1, 1, 2)
TARGETS = torch.tensor([[0, 1]])
# The probability of class 0 at each of the two samples.
STUDENT = (0.5, 0.25)
TEACHER = (0.9, 0.6)
SUPERVISED_LOSS = -(log(0.5) + log(0.75)) / 2
SOFT_LOSSES = -log(0.5), -(0.6 * log(0.25) + 0.4 * log(0.75))


def make_probabilities(*class_0_probabilities):
    """Return the [1, 2, time] probabilities of two classes, from that of class 0 at each sample."""
    first_class = torch.tensor(class_0_probabilities)
    return torch.stack((first_class, 1 - first_class))[None]


class ConstantNetwork(nn.Module):
    """Returns the same logits for any input."""

    def __init__(self, *class_0_probabilities):
        super().__init__()
        self.logits = nn.Parameter(make_probabilities(*class_0_probabilities).log())

    def forward(self, signals):
        return self.logits.expand(len(signals), -1, -1)


@pytest.fixture
def make_method(tmp_path):
    """A factory of methods in which the student, and each submodule named by a keyword, is a `ConstantNetwork`."""

    def build_method(name, student=STUDENT, **probabilities_by_submodule):
        method = METHODS[name](make_job(tmp_path))
        method.network = ConstantNetwork(*student)
        for submodule_name, probabilities in probabilities_by_submodule.items():
            setattr(method, submodule_name, ConstantNetwork(*probabilities))
        return method

    return build_method


def test_supervised_loss_excludes_ignored_samples(make_method):
    method = make_method("supervised")
    assert method.loss(SIGNALS, TARGETS).item() == pytest.approx(SUPERVISED_LOSS)
    assert method.loss(SIGNALS, torch.tensor([[-1, 1]])).item() == pytest.approx(-log(0.75))
    assert method.loss(SIGNALS, torch.tensor([[-1, -1]])).item() == 0


def test_mean_teacher_loss_uses_soft_pseudo_labels(make_method):
    loss = make_method("mean_teacher", teacher=TEACHER).loss(SIGNALS, TARGETS, SIGNALS)
    assert loss.item() == pytest.approx((SUPERVISED_LOSS + sum(SOFT_LOSSES) / 2) / 2)


def test_mean_teacher_finish_step_updates_the_moving_average(make_method):
    method = make_method("mean_teacher", teacher=TEACHER)
    method.finish_step()
    expected_logits = 0.99 * make_probabilities(*TEACHER).log() + 0.01 * make_probabilities(*STUDENT).log()
    torch.testing.assert_close(method.teacher.logits.data, expected_logits)


def test_boundary_mean_teacher_consistency_sums_the_region_and_boundary_means(make_method):
    # The teacher's class changes at sample 10, so samples 6 to 14 are the boundary. From 10 on, it is not confident.
    teacher_probabilities = make_probabilities(*[0.9] * 10, *[0.3] * 10)
    student_logits = make_probabilities(*[0.8] * 20).log()
    left_loss = -(0.9 * log(0.8) + 0.1 * log(0.2))
    right_loss = -(0.3 * log(0.8) + 0.7 * log(0.2))
    boundary_loss = (4 * 0.95 * left_loss + 5 * 0.85 * right_loss) / (4 * 0.95 + 5 * 0.85)
    loss = make_method("boundary_mean_teacher").consistency(student_logits, teacher_probabilities)
    assert loss.item() == pytest.approx(left_loss + boundary_loss)


def test_boundary_mean_teacher_consistency_excludes_low_confidence_windows(make_method):
    teacher_probabilities = torch.full((1, 4, 20), 0.25) + 0.01 * torch.randn(1, 4, 20)
    assert make_method("boundary_mean_teacher").consistency(torch.randn(1, 4, 20), teacher_probabilities).item() == 0


def test_fixmatch_loss_uses_only_confident_pseudo_labels(make_method):
    supervised_loss = -(log(0.9) + log(0.4)) / 2
    loss = make_method("fixmatch", student=(0.9, 0.6)).loss(SIGNALS, TARGETS, SIGNALS)
    assert loss.item() == pytest.approx((supervised_loss - log(0.9) / 2) / 2)


def test_cps_loss_trains_each_network_on_the_pseudo_labels_of_the_other(make_method):
    # The supervised term, then the term for the second network's pseudo-labels, which are (0, 0).
    first_network_loss = -(log(0.7) + log(0.75)) / 2 - (log(0.7) + log(0.25)) / 2
    # The first network's pseudo-labels equal `TARGETS`, so both terms are equal.
    second_network_loss = -(log(0.9) + log(0.4)) / 2 * 2
    loss = make_method("cps", student=(0.7, 0.25), other=TEACHER).loss(SIGNALS, TARGETS, SIGNALS)
    assert loss.item() == pytest.approx((first_network_loss + second_network_loss) / 4)


def test_reco_consistency_uses_only_confident_pseudo_labels(make_method):
    loss = make_method("reco").consistency(make_probabilities(*STUDENT).log(), make_probabilities(*TEACHER))
    assert loss.item() == pytest.approx(SOFT_LOSSES[0] / 2)


def test_reco_rejects_a_network_without_an_encoder(tmp_path):
    job = replace(make_job(tmp_path), build_network=lambda: ConstantNetwork(*STUDENT))
    with pytest.raises(TrainingError, match="'reco' requires a network with an `encoder`"):
        METHODS["reco"](job)


@pytest.mark.parametrize(
    ("student", "teacher", "expected_fraction"),
    [
        pytest.param((0.5, 0.5), (0.9, 0.1), 1, id="two hard classes"),
        pytest.param((0.9, 0.5), (0.9, 0.1), 0.5, id="one hard class"),
        pytest.param((0.5, 0.5), (0.9, 0.4), 0, id="one class with members"),
    ],
)
def test_compute_contrastive_loss_sums_over_the_classes_with_hard_queries(student, teacher, expected_fraction):
    # Each class has one feature, so the sampling has no effect. The cosine between the two is 0.6.
    features = torch.tensor([[[2.0, 0.0], [0.6, 0.8]]])
    class_loss = -log(exp(1 / 0.25) / (exp(1 / 0.25) + 512 * exp(0.6 / 0.25)))
    loss = reco.compute_contrastive_loss(features, make_probabilities(*student), make_probabilities(*teacher))
    assert loss.item() == pytest.approx(expected_fraction * class_loss, abs=0, rel=1e-6)


def test_upsampled_features_match_linear_interpolation():
    torch.manual_seed(0)
    features = torch.randn(2, 5, 3)
    queries = F.normalize(torch.randn(4, 3), dim=1)
    masks = torch.rand(2, 66) < 0.5
    sample_indices = torch.arange(66)
    expected_features = F.interpolate(features.mT, 33, mode="linear").mT.flatten(0, 1)
    expected_cosines = queries @ F.normalize(expected_features, dim=1).T
    upsampled = reco._UpsampledFeatures(features, 33)
    torch.testing.assert_close(upsampled.gather_features(sample_indices), expected_features)
    torch.testing.assert_close(upsampled.sum_features(masks), masks.float() @ expected_features)
    torch.testing.assert_close(upsampled.compute_cosines(queries, sample_indices.expand(4, -1)), expected_cosines)


def test_pseudo_labels_loss_uses_the_argmax_of_the_teacher(tmp_path):
    method = PseudoLabels(make_job(tmp_path), ConstantNetwork(*TEACHER))
    method.network = ConstantNetwork(*STUDENT)
    expected_loss = (SUPERVISED_LOSS - (log(0.5) + log(0.25)) / 2) / 2
    assert method.loss(SIGNALS, TARGETS, SIGNALS).item() == pytest.approx(expected_loss)


def test_compute_pseudo_label_stability_is_the_mean_iou_against_the_last_snapshot(tmp_path):
    snapshots = nn.ModuleList([ConstantNetwork(0.9, 0.9), ConstantNetwork(0.9, 0.1), ConstantNetwork(0.9, 0.1)])
    job = replace(make_job(tmp_path), class_count=2)
    stability = st_plus_plus.compute_pseudo_label_stability(snapshots.to(job.device_context.device), job)
    np.testing.assert_allclose(stability, ((1 / 2 + 0) / 2 + 1) / 2)


def test_st_plus_plus_run_rounds_uses_the_more_stable_half_and_then_all_windows(tmp_path, monkeypatch):
    monkeypatch.setattr(st_plus_plus, "compute_pseudo_label_stability", lambda *_: np.arange(20.0))
    methods, unlabelled_rows = [], []

    def record_round(method, job):
        methods.append(method)
        unlabelled_rows.append(job.unlabelled_windows.rows.tolist())
        return FitResult(method.network.state_dict(), [], EpochRecord(1, 1, 0, 0))

    METHODS["st_plus_plus"].run_rounds(make_job(tmp_path), record_round)
    first_method, second_method, third_method = methods
    assert sorted(unlabelled_rows[1]) == list(range(10, 20))
    assert unlabelled_rows[2] == list(range(20))
    torch.testing.assert_close(second_method.teacher_network.state_dict(), first_method.network.state_dict())
    torch.testing.assert_close(third_method.teacher_network.state_dict(), second_method.network.state_dict())
