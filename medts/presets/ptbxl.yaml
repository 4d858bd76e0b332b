# Five diagnostic classes on PTB-XL, with the Medformer benchmark's cohort, windows and splits.
# To add a dataset or an experiment, edit this file alone. docs/parameters.md lists every key.

mirror: null

datasets:
  ptbxl: {source: ptbxl, benchmark: true}

experiments:
  medts_ttt:
    dataset: ptbxl
    model: medts_ttt
    seeds: [41]
    training: {batch_size: 256}
  compact_classifier:
    dataset: ptbxl
    model: compact_classifier
    seeds: [41]
