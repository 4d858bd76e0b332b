"""R-U-Net's boundary-aware Mean Teacher."""

from torch import Tensor
from torch.nn import functional as F

from medts.training.method import compute_soft_cross_entropy, compute_weighted_mean
from medts.training.methods.consistency import MIN_CONFIDENCE
from medts.training.methods.mean_teacher import MeanTeacher

BOUNDARY_RADIUS_SAMPLES = 4
MIN_WINDOW_CONFIDENCE = 0.5
"""A window with a lower mean teacher confidence is excluded from the consistency loss."""


class BoundaryMeanTeacher(MeanTeacher):
    """The samples near a predicted boundary have the same total weight as all confident samples elsewhere."""

    def consistency(self, logits: Tensor, probabilities: Tensor) -> Tensor:
        confidence = probabilities.amax(1)
        total_variation = F.pad(probabilities.diff().abs().sum(1) / 2, (1, 0))
        boundary_score = F.max_pool1d(total_variation, 2 * BOUNDARY_RADIUS_SAMPLES + 1, 1, BOUNDARY_RADIUS_SAMPLES)
        boundary_score = boundary_score / boundary_score.amax(1, keepdim=True).clamp(min=1e-6)
        window_mask = confidence.mean(1, keepdim=True) >= MIN_WINDOW_CONFIDENCE
        region_weights = (1 - boundary_score) * (confidence >= MIN_CONFIDENCE) * window_mask
        boundary_weights = boundary_score * (0.5 + 0.5 * confidence) * window_mask
        losses = compute_soft_cross_entropy(logits, probabilities)
        return compute_weighted_mean(losses, region_weights) + compute_weighted_mean(losses, boundary_weights)
