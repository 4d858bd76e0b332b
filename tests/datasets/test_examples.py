import numpy as np
import pytest

from medts.datasets.examples import iter_classification_examples
from medts.signals.preprocessing import Preprocessing
from medts.signals.recording import Recording
from medts.signals.windows import extract_windows


@pytest.mark.parametrize("options", [{}, {"resampling": "linear", "step_samples": 30}, {"highpass_hz": 1}])
def test_iter_classification_examples_is_the_same_for_stacked_and_single_streams(options):
    preprocessing, random = Preprocessing(window_samples=100, **options), np.random.default_rng(0)
    shapes = dict(zip("abcdefg", [(900, 500)] * 4 + [(900, 360), (700, 360), (700, 360)], strict=True))
    signals = {name: random.standard_normal((2, samples), np.float32) for name, (samples, _) in shapes.items()}
    signals["c"][0, 300:350] = np.nan
    streams = {name: Recording(signals[name], shapes[name][1], ("x", "y"), ("mV",) * 2).stream() for name in shapes}
    actual_examples = list(
        iter_classification_examples(streams, preprocessing, {name: ord(name) for name in streams}, with_gaps={"c"})
    )
    assert [name for name, _ in actual_examples] == list(streams)
    for name, examples in actual_examples:
        ((starts, windows),) = extract_windows(streams[name], preprocessing)
        np.testing.assert_allclose(examples.signals, windows, atol=1e-6)
        assert (examples.start_s.tolist(), set(examples.targets)) == ((starts / 250).tolist(), {ord(name)})
