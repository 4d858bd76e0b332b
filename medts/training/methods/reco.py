"""ReCo (Liu et al. 2022, "Bootstrapping Semantic Segmentation with Regional Contrast"), with vectorised sampling."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from medts.errors import TrainingError
from medts.models.convolution import build_convolution
from medts.models.scaling import unwrap_network
from medts.training.job import TrainingJob
from medts.training.method import compute_soft_cross_entropy
from medts.training.methods.consistency import MIN_CONFIDENCE, predict_probabilities
from medts.training.methods.mean_teacher import MeanTeacher

PROJECTION_WIDTH = 128
QUERIES_PER_CLASS = 256
NEGATIVES_PER_QUERY = 512
MIN_MEMBER_CONFIDENCE = 0.65
"""The teacher confidence from which a sample is a member of its predicted class."""
TEMPERATURE = 0.25


class ReCo(MeanTeacher):
    """Mean Teacher on the confident samples, plus a contrastive loss on a projection of the last encoder output."""

    def __init__(self, job: TrainingJob) -> None:
        super().__init__(job)
        encoder = getattr(unwrap_network(self.network), "encoder", None)
        if encoder is None or not hasattr(encoder, "widths"):
            raise TrainingError(
                f"{job.name}: method 'reco' requires a network with an `encoder` that returns a list of feature maps "
                "and lists their channel counts in `encoder.widths`. Add both, or use another method."
            )
        self.project = nn.Sequential(
            build_convolution(encoder.widths[-1], PROJECTION_WIDTH, 3, bias=False),
            nn.ReLU(),
            nn.BatchNorm2d(PROJECTION_WIDTH),
            build_convolution(PROJECTION_WIDTH, PROJECTION_WIDTH, 1, bias=False),
        )

    def compute_loss_terms(self, labelled_view: Tensor, targets: Tensor | None, weak_view: Tensor) -> list[Tensor]:
        teacher_probabilities = predict_probabilities(self.teacher_network, weak_view)
        student_input = torch.cat((labelled_view, self.make_student_view(weak_view)))
        last_feature_maps: list[Tensor] = []
        encoder = unwrap_network(self.network).get_submodule("encoder")
        with encoder.register_forward_hook(lambda _encoder, _inputs, outputs: last_feature_maps.append(outputs[-1])):
            labelled_logits, unlabelled_logits = self.network(student_input).chunk(2)
        _, unlabelled_feature_map = last_feature_maps[0].chunk(2)
        features = self.project(unlabelled_feature_map)[:, :, 0].mT
        with torch.autocast(weak_view.device.type, enabled=False):
            student_probabilities = unlabelled_logits.detach().float().softmax(1)
            contrastive_loss = compute_contrastive_loss(features.float(), student_probabilities, teacher_probabilities)
        return [
            self.compute_supervised_loss(labelled_logits, targets),
            self.consistency(unlabelled_logits, teacher_probabilities),
            contrastive_loss,
        ]

    def consistency(self, logits: Tensor, probabilities: Tensor) -> Tensor:
        return (compute_soft_cross_entropy(logits, probabilities) * (probabilities.amax(1) >= MIN_CONFIDENCE)).mean()


def compute_contrastive_loss(features: Tensor, student_probabilities: Tensor, teacher_probabilities: Tensor) -> Tensor:
    """Return the InfoNCE loss, averaged over the classes that have members; 0 if fewer than two have.

    A class's queries are drawn from its members with a student probability below `MIN_CONFIDENCE`. The positive is
    the class prototype, and the negatives are members of other classes.

    Parameters
    ----------
    features
        Shape [batch, positions, width], at the resolution of the last encoder output.
    student_probabilities, teacher_probabilities
        Shape [batch, classes, time].
    """
    device = teacher_probabilities.device
    _, class_count, sample_count = teacher_probabilities.shape
    upsampled = _UpsampledFeatures(features, sample_count)
    class_indices = torch.arange(class_count, device=device)[:, None]
    confidence, pseudo_labels = (tensor.flatten() for tensor in teacher_probabilities.max(1))
    is_member = (pseudo_labels == class_indices) & (confidence >= MIN_MEMBER_CONFIDENCE)
    is_hard = is_member & (student_probabilities.transpose(0, 1).flatten(1) < MIN_CONFIDENCE)
    has_members = is_member.any(1)
    prototypes = F.normalize(upsampled.sum_features(is_member), dim=1)

    query_indices = _sample_indices(is_hard, class_indices.expand(-1, QUERIES_PER_CLASS))
    queries = F.normalize(upsampled.gather_features(query_indices), dim=-1)
    negative_indices = _sample_indices(is_member, _sample_negative_classes(prototypes, has_members))

    positive_cosines = (queries * prototypes[:, None]).sum(-1, keepdim=True)
    cosines = torch.cat((positive_cosines, upsampled.compute_cosines(queries, negative_indices)), -1)
    class_losses = -(cosines / TEMPERATURE).log_softmax(-1)[..., 0].mean(1)
    present_class_count = has_members.sum()
    # A mask replaces an `if`, which would synchronise with the GPU.
    return (class_losses * is_hard.any(1)).sum() / present_class_count.clamp(min=1) * (present_class_count > 1)


def _sample_negative_classes(prototypes: Tensor, has_members: Tensor) -> Tensor:
    """Draw [classes, queries, negatives] indices of other classes, by the softmax of the similarity of `prototypes`."""
    class_count, device = len(prototypes), prototypes.device
    is_candidate = has_members & ~torch.eye(class_count, dtype=torch.bool, device=device)
    probabilities = (prototypes @ prototypes.T / TEMPERATURE).masked_fill(~is_candidate, -1e4).softmax(1)
    quantiles = torch.rand(class_count, QUERIES_PER_CLASS * NEGATIVES_PER_QUERY, device=device)
    negative_classes = torch.searchsorted(probabilities.cumsum(1), quantiles).clamp_(max=class_count - 1)
    return negative_classes.view(class_count, QUERIES_PER_CLASS, NEGATIVES_PER_QUERY)


def _sample_indices(is_eligible: Tensor, class_indices: Tensor) -> Tensor:
    """For each of `class_indices`, draw a sample index uniformly from its row of `is_eligible` [classes, samples].

    The index is arbitrary for a class without eligible samples.
    """
    eligible_counts = is_eligible.sum(1)
    class_starts = eligible_counts.cumsum(0) - eligible_counts
    eligible_indices = torch.argsort(~is_eligible.flatten(), stable=True) % is_eligible.shape[1]
    offsets = (torch.rand(class_indices.shape, device=class_indices.device) * eligible_counts[class_indices]).long()
    return eligible_indices[(class_starts[class_indices] + offsets).clamp_(max=len(eligible_indices) - 1)]


class _UpsampledFeatures:
    """The linear upsampling of `features` [batch, positions, width] to `sample_count`, without materialising it.

    A sample index refers to the flattened batch and time axes.
    """

    def __init__(self, features: Tensor, sample_count: int) -> None:
        batch_size, position_count, _ = features.shape
        self.features = features.flatten(0, 1)
        sample_centres = torch.arange(sample_count, device=features.device) + 0.5
        positions = (sample_centres * position_count / sample_count - 0.5).clamp(0, position_count - 1)
        window_starts = torch.arange(batch_size, device=features.device)[:, None] * position_count
        self.left_indices = (window_starts + positions.floor().long()).flatten()
        self.right_indices = (window_starts + positions.ceil().long()).flatten()
        self.right_weights = positions.frac().repeat(batch_size)

    def gather_features(self, sample_indices: Tensor) -> Tensor:
        """Return the features at `sample_indices` [...], with shape [..., width]."""
        left_features = self.features[self.left_indices[sample_indices]]
        right_features = self.features[self.right_indices[sample_indices]]
        return torch.lerp(left_features, right_features, self.right_weights[sample_indices, None])

    @torch.no_grad()
    def sum_features(self, masks: Tensor) -> Tensor:
        """Return the sum of the features that each row of `masks` [n, samples] selects, with shape [n, width]."""
        weights = self.features.new_zeros(len(masks), len(self.features))
        weights.index_add_(1, self.left_indices, masks * (1 - self.right_weights))
        weights.index_add_(1, self.right_indices, masks * self.right_weights)
        return weights @ self.features

    def compute_cosines(self, queries: Tensor, sample_indices: Tensor) -> Tensor:
        """Return the cosines between unit `queries` [..., width] and the features at `sample_indices` [..., n].

        Only `queries` receives a gradient.
        """
        features = self.features.detach()
        self_products = features.square().sum(1)
        neighbour_products = (features * features.roll(-1, 0)).sum(1)
        left_weights = 1 - self.right_weights
        squared_norms = (
            left_weights**2 * self_products[self.left_indices]
            + 2 * left_weights * self.right_weights * neighbour_products[self.left_indices]
            + self.right_weights**2 * self_products[self.right_indices]
        )
        query_products = queries @ features.T
        interpolated_products = torch.lerp(
            query_products.gather(-1, self.left_indices[sample_indices]),
            query_products.gather(-1, self.right_indices[sample_indices]),
            self.right_weights[sample_indices],
        )
        return interpolated_products * squared_norms.clamp(min=1e-16).rsqrt()[sample_indices]
