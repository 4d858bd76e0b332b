# ECG delineation on LUDB, with the SemiSegECG benchmark's samples and splits and a sixteenth of the labels.
# The benchmark flattens unannotated samples, so these models are for comparison with it. For raw files, use the preset
# `delineator`.
# To add a dataset or an experiment, edit this file alone. docs/parameters.md lists every key.

mirror: null

datasets:
  ludb: {source: ludb, benchmark: true}

experiments:
  resnet18_fcn: {dataset: ludb, model: resnet18_fcn, labelled: 1/16}
  r_u_net: {dataset: ludb, model: r_u_net, labelled: 1/16}
  compact_delineator: {dataset: ludb, model: compact_delineator, method: mean_teacher, labelled: 1/16}
