"""The baseline classifiers, and their layers against explicit formulas."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from medts.errors import ConfigError
from medts.models.baselines.autoformer import AutoCorrelation, Autoformer
from medts.models.baselines.blocks import attention
from medts.models.baselines.blocks.attention import Attention, compute_attention
from medts.models.baselines.blocks.augmentation import TokenAugmentation
from medts.models.baselines.blocks.config import EncoderConfig
from medts.models.baselines.blocks.decomposition import remove_trend
from medts.models.baselines.blocks.embedding import PatchProjection, add_positional_encoding
from medts.models.baselines.crossformer import Crossformer, RouterAttention, SegmentMerging, TwoStageLayer
from medts.models.baselines.fedformer import FEDformer, FourierFilter, FourierMixer
from medts.models.baselines.informer import Informer, SparseAttention
from medts.models.baselines.itransformer import ITransformer
from medts.models.baselines.medformer import GranularityAttention, Medformer, get_default_options
from medts.models.baselines.medgnn import DifferenceEmbedding, FrequencyEmbedding, GraphConvolution, MedGNN
from medts.models.baselines.patchtst import PatchTST
from medts.models.baselines.transformer import Transformer
from medts.models.dropout import drop

WIDTH = 12
HEAD_COUNT = 3
HEAD_WIDTH = 4
CONFIG = EncoderConfig(WIDTH, hidden=16, layers=1, dropout=0.0, heads=HEAD_COUNT)
SMALL_OPTIONS = {"width": 16, "hidden": 16, "layers": 2}

# The number of upstream parameters that affect the logits, for PTB-XL and for APAVA. MedGNN's complex parameters count
# twice, because medts stores their real and imaginary parts separately.
EXPECTED_PARAMETER_COUNTS = {
    Autoformer: (954_373, 861_442),
    Crossformer: (2_200_453, 2_209_794),
    FEDformer: (887_301, 794_370),
    Informer: (959_749, 866_818),
    ITransformer: (834_949, 832_130),
    PatchTST: (1_035_269, 928_258),
    Transformer: (959_749, 866_818),
    Medformer: (7_906_949, 7_414_914),
    MedGNN: (11_474_200 + 17_931, 11_479_863 + 18_189),
}
parametrize_baselines = pytest.mark.parametrize("model_class", EXPECTED_PARAMETER_COUNTS)
parametrize_token_count = pytest.mark.parametrize("token_count", [20, 21], ids=["even", "odd"])


@pytest.fixture(autouse=True)
def _set_seed():
    torch.manual_seed(0)


def select_head(x, head_index):
    return x[..., head_index * HEAD_WIDTH : (head_index + 1) * HEAD_WIDTH]


def compute_reference_attention(query, key, value):
    return torch.softmax(query @ key.mT / math.sqrt(query.shape[-1]), -1) @ value


def compute_gradients(output, inputs):
    """Return the gradients of the sum of squares of `output` with respect to `inputs`."""
    return torch.autograd.grad(output.square().sum(), inputs)


@parametrize_baselines
def test_baseline_with_default_options_has_upstream_parameter_count(model_class):
    with torch.device("meta"):
        networks = model_class(12, 250, 5), model_class(16, 256, 2)
    actual_counts = tuple(sum(parameter.numel() for parameter in network.parameters()) for network in networks)
    assert actual_counts == EXPECTED_PARAMETER_COUNTS[model_class]


@parametrize_baselines
@pytest.mark.parametrize(("channel_count", "sample_count"), [(1, 1), (2, 2), (1, 7), (3, 24), (2, 101)])
def test_baseline_accepts_any_window_shape(model_class, channel_count, sample_count):
    network = model_class(channel_count, sample_count, 3, **SMALL_OPTIONS)
    for training in (True, False):
        logits = network.train(training)(torch.randn(2, channel_count, sample_count))
        assert logits.shape == (2, 3)
        assert logits.isfinite().all()


@parametrize_baselines
def test_baseline_training_logits_are_determined_by_global_seed(model_class):
    network = model_class(3, 40, 2, **SMALL_OPTIONS)
    x = torch.randn(2, 3, 40)

    def compute_logits(seed):
        torch.manual_seed(seed)
        return network(x)

    assert torch.equal(compute_logits(1), compute_logits(1))
    assert not torch.equal(compute_logits(1), compute_logits(2))


@pytest.mark.parametrize(
    ("model_class", "options", "expected_message"),
    [
        (Transformer, {"width": 100}, "multiple of heads, found 100 and 8"),
        (Transformer, {"heads": 0}, "heads must be at least 1, found 0"),
        (ITransformer, {"dropout": 1.0}, "dropout must be at least 0 and below 1"),
        (Autoformer, {"moving_average": 24}, "must be odd"),
        (FEDformer, {"modes": 0}, "modes must be at least 1"),
        (Informer, {"factor": 0}, "factor must be at least 1"),
        (PatchTST, {"stride": 0}, "stride must be at least 1"),
        (Crossformer, {"segment": -1}, "segment must be at least 1"),
        (Medformer, {"patches": []}, "patches must list one or more"),
        (Medformer, {"augmentations": ["drop 1.5"]}, "unknown augmentation 'drop 1.5'"),
        (MedGNN, {"augmentations": ["flip"]}, "unknown augmentation 'flip'"),
        (MedGNN, {"resolutions": [2, 0]}, r"resolutions .* found \[2, 0\]"),
    ],
)
def test_baseline_rejects_invalid_option(model_class, options, expected_message):
    with pytest.raises(ConfigError, match=expected_message):
        model_class(3, 40, 2, **options)


@pytest.mark.parametrize("rate", [0.0, 0.1, 0.5])
def test_drop_zeroes_elements_independently_and_preserves_mean(rate):
    x = torch.ones(50_001, 5, requires_grad=True)
    output = drop(x, rate)
    zero_mask = (output == 0).flatten()
    assert zero_mask.float().mean() == pytest.approx(rate, abs=0.005)
    assert (zero_mask[1:] & zero_mask[:-1]).float().mean() == pytest.approx(rate**2, abs=0.005)
    assert output.max().item() == pytest.approx(1 / (1 - rate), rel=1e-4)
    assert_close(torch.autograd.grad(output.sum(), x)[0], output)


def test_add_positional_encoding_interleaves_sines_and_cosines():
    token_count, width = 9, 5
    expected = torch.empty(token_count, width)
    for position in range(token_count):
        for feature in range(width):
            angle = position / 10000 ** (feature // 2 * 2 / width)
            expected[position, feature] = math.sin(angle) if feature % 2 == 0 else math.cos(angle)
    assert_close(add_positional_encoding(torch.zeros(token_count, width)), expected)


@pytest.mark.parametrize("sample_count", [20, 21])
def test_patch_projection_matches_strided_convolution_with_edge_padding(sample_count):
    projection = PatchProjection(3, sample_count, 4, WIDTH, bias=True)
    x = torch.randn(2, 3, sample_count)
    padded = F.pad(x, (0, 4), mode="replicate")
    expected = F.conv1d(padded, projection.linear.weight.view(WIDTH, 3, 4), projection.linear.bias, stride=4).mT
    assert_close(projection(x), expected)
    assert expected.shape[1] == projection.token_count


def test_attention_matches_formula():
    mixer = Attention(CONFIG)
    x, context = torch.randn(2, 5, WIDTH), torch.randn(2, 7, WIDTH)
    qkv = mixer.query(x), mixer.key(context), mixer.value(context)
    head_outputs = [
        compute_reference_attention(*(select_head(tensor, head_index) for tensor in qkv))
        for head_index in range(HEAD_COUNT)
    ]
    assert_close(mixer(x, context), mixer.out(torch.cat(head_outputs, -1)))


def test_compute_attention_applies_dropout_to_weights(monkeypatch):
    monkeypatch.setattr(attention, "MAX_CHUNK_WEIGHTS", 2 * HEAD_COUNT * 6 * 6)  # Two windows per chunk.
    query, key = torch.randn(2, 5, HEAD_COUNT, 6, HEAD_WIDTH)
    identity = torch.eye(6).expand(5, HEAD_COUNT, 6, 6)
    weights = compute_attention(query, key, identity, dropout=0.25)
    nonzero_mask = weights != 0
    assert nonzero_mask.float().mean() == pytest.approx(0.75, abs=0.06)
    assert_close(weights, compute_reference_attention(query, key, identity) * nonzero_mask / 0.75)


@pytest.mark.parametrize("limit_name", ["MAX_CHUNK_WEIGHTS", "MAX_SAVED_WEIGHTS"])
def test_compute_attention_above_limit_recomputes_weights_with_same_dropout_mask(monkeypatch, limit_name):
    monkeypatch.setattr(attention, limit_name, 7 * 40)
    query, key = torch.randn(2, 2, HEAD_COUNT, 40, HEAD_WIDTH, requires_grad=True)
    identity = torch.eye(40).repeat(2, HEAD_COUNT, 1, 1)
    saved_shapes = []

    def record_shape(tensor):
        saved_shapes.append(tensor.shape)
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(record_shape, lambda tensor: tensor):
        weights = compute_attention(query, key, identity, dropout=0.25)
    assert len(saved_shapes) == 3  # Only the queries, keys and values.
    expected = compute_reference_attention(query, key, identity) * (weights != 0) / 0.75
    assert_close(weights, expected)
    assert_close(compute_gradients(weights, (query, key)), compute_gradients(expected, (query, key)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_compute_attention_above_limit_matches_reference_gradients_and_preserves_rng_state(monkeypatch, dtype):
    monkeypatch.setattr(attention, "MAX_CHUNK_WEIGHTS", 7 * 40)
    qkv = torch.randn(3, 2, HEAD_COUNT, 40, HEAD_WIDTH, dtype=dtype, requires_grad=True)
    with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
        actual = compute_attention(*qkv, dropout=1e-9)
    torch.rand(1)  # Advance the generator past the state that the forward pass saved.
    rng_state = torch.get_rng_state()
    expected = compute_reference_attention(*qkv.float())
    tolerance = 30 * torch.finfo(dtype).eps
    assert_close(compute_gradients(actual, qkv), compute_gradients(expected, qkv), atol=tolerance, rtol=tolerance)
    assert torch.equal(torch.get_rng_state(), rng_state)


@pytest.mark.parametrize("token_count", [7, 40])
def test_remove_trend_subtracts_edge_padded_moving_average(token_count):
    x = torch.randn(2, token_count, WIDTH)
    means = [
        x[:, torch.arange(index - 12, index + 13).clamp(0, token_count - 1)].mean(1) for index in range(token_count)
    ]
    assert_close(remove_trend(x, 25), x - torch.stack(means, 1))


@parametrize_token_count
def test_sparse_attention_matches_formula(token_count):
    mixer = SparseAttention(CONFIG, token_count, query_count=3).eval()
    x = torch.randn(2, token_count, WIDTH)
    head_outputs = torch.empty(2, HEAD_COUNT, token_count, HEAD_WIDTH)
    for window_index, window in enumerate(x):
        qkv = mixer.query(window), mixer.key(window), mixer.value(window)
        for head_index in range(HEAD_COUNT):
            query, key, value = (select_head(tensor, head_index) for tensor in qkv)
            dot_products = (query @ key.T).gather(1, mixer.probes)
            top_indices = (dot_products.amax(1) - dot_products.sum(1) / token_count).argsort()[-3:]
            output = head_outputs[window_index, head_index]
            output[:] = value.mean(0)
            output[top_indices] = compute_reference_attention(query[top_indices], key, value)
    assert_close(mixer(x), mixer.out(head_outputs.view(2, token_count, WIDTH)))


def test_sparse_attention_resamples_keys_in_training_without_changing_saved_indices():
    mixer = SparseAttention(CONFIG, 30, query_count=3)
    x = torch.randn(2, 30, WIDTH)
    saved_indices = mixer.probes.clone()
    assert not torch.equal(mixer(x), mixer(x))
    assert torch.equal(mixer.state_dict()["probes"], saved_indices)


@parametrize_token_count
@pytest.mark.parametrize("training", [True, False])
def test_auto_correlation_matches_formula(token_count, training):
    mixer = AutoCorrelation(CONFIG, lag_count=3).train(training)
    x = torch.randn(4, token_count, WIDTH)
    queries, keys, values = mixer.query(x), mixer.key(x), mixer.value(x)
    correlations = torch.stack([(queries.roll(-lag, 1) * keys).sum(1).mean(1) for lag in range(token_count)], 1)
    window_outputs = []
    for correlation, value in zip(correlations, values, strict=True):
        lags = (correlations.mean(0) if training else correlation).argsort()[-3:]
        weights = correlation[lags].softmax(0)
        window_outputs.append(sum(weight * value.roll(-int(lag), 0) for weight, lag in zip(weights, lags, strict=True)))
    assert_close(mixer(x), mixer.out(torch.stack(window_outputs)))


@parametrize_token_count
def test_fourier_mixer_matches_formula(token_count):
    mixer = FourierMixer(CONFIG)
    fourier_filter = FourierFilter(CONFIG, token_count, mode_count=4)
    x = torch.randn(2, token_count, WIDTH)
    nn.init.normal_(fourier_filter.weight)
    bins = fourier_filter.bins.tolist()
    assert bins == sorted(set(bins)) != [0, 1, 2, 3]
    assert bins[-1] < token_count // 2
    input_spectrum = torch.fft.rfft(mixer.query(x), dim=1)
    output_spectrum = torch.zeros(2, HEAD_COUNT, HEAD_WIDTH, token_count // 2 + 1, dtype=torch.complex64)
    for head_index in range(HEAD_COUNT):
        for output_bin, input_bin in enumerate(bins):
            matrix = torch.complex(*fourier_filter.weight[head_index, output_bin].unbind(-1))
            output_spectrum[:, head_index, :, output_bin] = (
                select_head(input_spectrum[:, input_bin], head_index) @ matrix
            )
    expected = mixer.out(torch.fft.irfft(output_spectrum, token_count).reshape(2, token_count, WIDTH))
    assert_close(mixer(x, fourier_filter), expected)


def test_router_attention_returns_same_output_for_all_channels_of_segment():
    mixer = RouterAttention(CONFIG, segment_count=3)
    x = torch.randn(2, 3, 5, WIDTH)
    actual = mixer(x.flatten(0, 1)).view(x.shape)
    for segment_index in range(3):
        router = mixer.collect(mixer.routers[segment_index].expand(2, 1, WIDTH), x[:, segment_index])
        expected = mixer.distribute.out(mixer.distribute.value(router)).expand(2, 5, WIDTH)
        assert_close(actual[:, segment_index], expected)


def test_two_stage_layer_attends_over_segments_then_channels():
    layer = TwoStageLayer(CONFIG, segment_count=3)
    x = torch.randn(2, 5, 3, WIDTH)
    expected = [layer.over_channels(layer.over_time(window).transpose(0, 1)).transpose(0, 1) for window in x]
    assert_close(layer(x), torch.stack(expected))


def test_segment_merging_pairs_last_odd_segment_with_itself():
    merging = SegmentMerging(WIDTH)
    x = torch.randn(2, 4, 3, WIDTH)
    segment_pairs = torch.cat((x[:, :, [0, 2]], x[:, :, [1, 2]]), -1)
    assert_close(merging(x), merging.project(merging.norm(segment_pairs)))


def test_patchtst_is_invariant_to_channel_offset_and_gain():
    network = PatchTST(3, 40, 2, **SMALL_OPTIONS).eval()
    x = torch.randn(2, 3, 40)
    gains, offsets = torch.tensor([[1.0], [3.0], [9.0]]), torch.randn(2, 3, 1)
    assert_close(network(x * gains + offsets), network(x))


def test_granularity_attention_mixes_only_last_tokens_across_streams():
    stream_lengths = [5, 3, 1]
    mixer = GranularityAttention(CONFIG, stream_lengths)
    streams = [torch.randn(2, length, WIDTH) for length in stream_lengths]
    stream_outputs = [layer(stream) for layer, stream in zip(mixer.within.streams, streams, strict=True)]
    routers = mixer.across(torch.stack([output[:, -1] for output in stream_outputs], 1))
    expected = [torch.cat((output[:, :-1], routers[:, [index]]), 1) for index, output in enumerate(stream_outputs)]
    assert_close(mixer(torch.cat(streams, 1)), torch.cat(expected, 1))


@pytest.mark.parametrize(
    ("channel_count", "sample_count", "expected_token_count"),
    [(16, 256, 695), (19, 256, 400), (15, 300, 410), (12, 250, 381), (1, 5000, 288)],
)
def test_get_default_options_selects_patch_sizes_by_window_shape(channel_count, sample_count, expected_token_count):
    patch_sizes, _ = get_default_options(channel_count, sample_count)
    assert sum(sample_count // patch_size + 1 for patch_size in patch_sizes) == expected_token_count


def test_token_augmentation_applies_specified_std_or_rate():
    x = torch.full((100, 50, 8), 2.0)
    jittered, scaled, dropped = (TokenAugmentation([spec])(x) for spec in ("jitter 0.2", "scale0.2", "drop 0.35"))
    assert (jittered - x).std(-1).mean() == pytest.approx(0.2, abs=0.01)
    assert (scaled / x).std() == pytest.approx(0.2, abs=0.01)
    assert torch.equal(scaled, scaled[..., :1].expand_as(x))
    assert (dropped == 0).float().mean() == pytest.approx(0.35, abs=0.01)


def test_token_augmentation_samples_one_transform_per_call_in_training_only():
    augmentation = TokenAugmentation(["none", "jitter 1"])
    x = torch.zeros(2, 3, 4)
    unchanged_count = sum(torch.equal(augmentation(x), x) for _ in range(400))
    assert unchanged_count == pytest.approx(200, abs=40)
    assert torch.equal(TokenAugmentation(["jitter 1"]).eval()(x), x)


@pytest.mark.parametrize("length", [20, 21])
def test_frequency_embedding_matches_formula(length):
    embedding = FrequencyEmbedding(length, WIDTH)
    x = torch.randn(2, 3, length)
    for parameter in embedding.imaginary.parameters():
        assert not parameter.any()
        nn.init.normal_(parameter, std=0.1)
    spectrum = torch.fft.rfft(x)
    real = embedding.real(spectrum.real) - spectrum.imag @ embedding.imaginary.weight.T
    imaginary = embedding.imaginary(spectrum.real) + spectrum.imag @ embedding.real.weight.T
    assert_close(embedding(x), torch.fft.irfft(torch.complex(real, imaginary), WIDTH))


def test_difference_embedding_starts_with_zero_difference():
    embedding = DifferenceEmbedding(3, 21, 4, WIDTH)
    downsampled, delayed, tokens = embedding(torch.randn(2, 3, 21))
    differences = downsampled.diff(dim=1, prepend=downsampled[:, :1])
    assert_close(tokens, embedding.embed(differences))
    assert_close(delayed + differences, downsampled)


def test_graph_convolution_matches_formula():
    graph = GraphConvolution(5, WIDTH, node_size=4)
    x = torch.randn(5, WIDTH)
    source_vectors, target_vectors = (
        nodes.table + F.relu(torch.tanh(nodes.gate(torch.cat((x, nodes.table), 1)))) * nodes.shift(x)
        for nodes in (graph.sources, graph.targets)
    )
    adjacency = F.relu(source_vectors @ target_vectors.T).softmax(1)
    hop_features = [adjacency.T.matrix_power(hop_count) @ x for hop_count in range(3)]
    assert_close(graph(x[None])[0], F.relu(graph.out(torch.cat(hop_features, 1))))
