# Classify your own recordings. Put them in recordings/ and their classes in labels.csv, then run:
#   medts inspect --dataset mine    # what is usable, and why not
#   dvc repro
# docs/own-data.md describes the files, and docs/parameters.md lists every key.

mirror: null

own_datasets:
  mine:
    source:
      name: folder
      task: classification
      # WFDB, EDF, BDF, BrainVision, EEGLAB, FIF, CSV or .npy files, in any subfolders. They are read in place.
      recordings: recordings
      # A CSV, TSV or XLSX sheet with the columns file, subject and label, or with a row per subject and no file.
      # For a BIDS tree: recordings/participants.tsv.
      labels: labels.csv
      # columns: {file: Export, subject: Study code, label: Rhythm}  # if your headers are not the usual ones
      # subject_pattern: '^([^_]+)_'                                 # if only the file names tell the subject
      # rename_channels: {ECG1: II, ECG2: V5}                        # the true names of placeholders
      # rate_hz: 500                                                 # of .npy files, and CSV with no time column

    # Subjects keep their place when others come or go. For a small cohort: {method: kfold, folds: 5}.
    split: {method: stratified, exclude: []}

    # By default: the channels that most recordings share, in windows of 500 samples at 250 Hz.
    # preprocessing: {channels: [I, II, V1], rate_hz: 250, window_samples: 1000}

    # Validation fails if it has to exclude a larger share of the recordings.
    checks: {max_excluded_share: 0.2}

  # To delineate, give a table of waves or the folder of WFDB wave annotations as `labels`, and add the experiment
  # below. Recordings with no annotations are the unlabelled pool.
  # waves:
  #   source: {name: folder, task: delineation, recordings: ecgs, labels: ecgs}

experiments:
  classifier: {dataset: mine, model: compact_classifier}
  # delineator: {dataset: waves, model: compact_delineator, method: mean_teacher}
