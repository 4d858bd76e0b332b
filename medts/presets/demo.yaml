# The demo: two small simulated cohorts, and each paper's model on one of them. It needs no network.
# To add a dataset or an experiment, edit this file alone. docs/parameters.md lists every key.

mirror: null

datasets:
  eeg:
    source: {name: simulated_eeg, subjects: 46, seconds: 20}
  ecg:
    source: {name: simulated_ecg, subjects: 40, seconds: 10}

experiments:
  eeg_medts_ttt:
    dataset: eeg
    model: medts_ttt
    training: {epochs: 8, learning_rate: 3.0e-4}
  ecg_r_u_net:
    dataset: ecg
    model: r_u_net
    method: boundary_mean_teacher
    labelled: 1/2
    training: {epochs: 10, steps_per_epoch: 16, batch_size: 6, teacher_decay: 0.9}
