# An ECG delineator for raw files, trained on all of LUDB's labels with a stratified split by subject.
# To add a dataset or an experiment, edit this file alone. docs/parameters.md lists every key.

mirror: null

datasets:
  ludb: {source: ludb}

experiments:
  delineator:
    dataset: ludb
    model: compact_delineator
    training: {augmentation: robust_ecg}
