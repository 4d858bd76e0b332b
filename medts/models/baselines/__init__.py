"""The nine classifiers that MedTS-TTT is compared with, as the Medformer benchmark implements them.

Each is built as `Class(channels, samples, classes, **options)` and maps z-scored windows [batch, channels, time] to
logits [batch, classes]. The heads flatten all tokens, so a model accepts only the `channels` and `samples` that it was
built for. `docs/baselines.md` describes the options.
"""
