# The one graph: `dvc repro` and `python -m flows.rebuild` both run it. To add a dataset or an experiment, edit
# params.yaml, not this file. Each stage depends on the code that it uses, so an edit reruns only what it affects.
#
# DVC deletes a stage's outputs before it runs the stage. `persist` leaves that to medts, which first checks that it
# wrote them. The other stages stay in DVC's run cache, and the stages before them do the check.

vars:  # so that params.yaml may leave out a section
  - {datasets: {}, own_datasets: {}, experiments: {}}

stages:
  configure:
    cmd: python -m medts.stages configure
    params:
      - params.yaml:
    deps:
      - nets
      - medts/params.py
      # The code of every stage without `persist`, so that the check also precedes a stage that an upgrade made stale.
      - medts/confusion.py
      - medts/datasets
      - medts/evaluation
      - medts/models
      - medts/registry/network_source.py
      - medts/schemas.py
      - medts/sheets.py
      - medts/signals
      - medts/stages
      - medts/training
      - medts/transfer
    outs:
      - plan: {persist: true}

  download:
    foreach: ${datasets}
    do:
      cmd: python -m medts.stages download
      deps:
        - plan/datasets/${key}/source.json
        - plan/mirror.json
        - medts/stages/download.py
        - medts/datasets/combined.py
        - medts/datasets/public
        - medts/datasets/simulated
        - medts/datasets/source.py
        - medts/datasets/table.py
        - medts/transfer
      outs: &raw
        - data/${key}/raw: {persist: true}
        - data/${key}/provenance.json: {persist: true}

  validate:
    foreach: ${datasets}
    do: &validate
      cmd: python -m medts.stages validate
      deps:
        - plan/datasets/${key}/source.json
        - plan/datasets/${key}/checks.json
        - data/${key}/raw
        - data/${key}/provenance.json
        - medts/stages/validate.py
        - medts/datasets
        - medts/signals
        - medts/schemas.py
        - medts/sheets.py
        - medts/transfer/archives.py
      outs:
        - data/${key}/validated

  convert:
    foreach: ${datasets}
    do: &convert
      cmd: python -m medts.stages convert
      deps:
        - plan/datasets/${key}/source.json
        - data/${key}/raw
        - data/${key}/validated/recordings.parquet
        - medts/stages/convert.py
        - medts/datasets
        - medts/signals
        - medts/schemas.py
        - medts/sheets.py
        - medts/transfer/archives.py
      outs:
        - data/${key}/signals

  split:
    foreach: ${datasets}
    do: &split
      cmd: python -m medts.stages split
      deps:
        - plan/datasets/${key}/split.json
        - data/${key}/validated
        - medts/stages/split.py
        - medts/datasets/split_config.py
        - medts/datasets/split_history.py
        - medts/datasets/splits.py
        - medts/datasets/subject_ids.py
        - medts/datasets/summaries.py
        - medts/schemas.py
      outs:  # The result depends on the split history, so `persist` keeps this stage out of the run cache.
        - data/${key}/splits.parquet
        - data/${key}/places.json: {persist: true}
        - data/${key}/split-history.json: {persist: true}

  windows:
    foreach: ${datasets}
    do: &windows
      cmd: python -m medts.stages windows
      deps:
        - plan/datasets/${key}/preprocessing.json
        - data/${key}/validated
        - data/${key}/signals
        - data/${key}/splits.parquet
        - medts/stages/windows.py
        - medts/datasets/examples.py
        - medts/datasets/store.py
        - medts/datasets/summaries.py
        - medts/datasets/window_store.py
        - medts/signals
        - medts/schemas.py
      outs:
        - data/${key}/windows

  # A user's own files take the same stages. They are read in place, so the first one watches and lists them.
  scan:
    foreach: ${own_datasets}
    do:
      cmd: python -m medts.stages download
      deps:
        - plan/datasets/${key}/source.json
        - ${item.source.recordings}
        - ${item.source.labels}
        - medts/stages/download.py
        - medts/datasets
        - medts/signals
        - medts/sheets.py
      outs: *raw
  validate-own: {foreach: "${own_datasets}", do: *validate}
  convert-own: {foreach: "${own_datasets}", do: *convert}
  split-own: {foreach: "${own_datasets}", do: *split}
  windows-own: {foreach: "${own_datasets}", do: *windows}

  train:
    foreach: ${experiments}
    do:
      cmd: python -m medts.stages train
      meta: {device: true, portable: true}  # for the flows: it takes a GPU, and may go to the `gpu` pool
      deps:
        - plan/experiments/${key}.json
        - data/${item.dataset}/windows/shape.json
        - data/${item.dataset}/windows/train
        - data/${item.dataset}/windows/validation
        - medts/stages/train.py
        - medts/stages/selection.py
        - medts/models
        - medts/training
        - medts/confusion.py
        - medts/datasets/summaries.py
      outs:
        - runs/${key}/trained

  predict:
    foreach: ${experiments}
    do:
      cmd: python -m medts.stages predict
      meta: {device: true}
      deps:
        - plan/experiments/${key}.json
        - data/${item.dataset}/windows
        - runs/${key}/trained
        - medts/stages/predict.py
        - medts/models
        - medts/training
        - medts/evaluation/trained.py
      outs:
        - runs/${key}/predictions

  evaluate:
    foreach: ${experiments}
    do:
      cmd: python -m medts.stages evaluate
      deps:
        - data/${item.dataset}/validated/waves.parquet
        - data/${item.dataset}/windows/shape.json
        - runs/${key}/trained/summary.json
        - runs/${key}/predictions
        - medts/stages/evaluate.py
        - medts/evaluation
        - medts/confusion.py
        - medts/signals/waves.py
      outs:
        - runs/${key}/evaluation

  publish:
    foreach: ${experiments}
    do:
      cmd: python -m medts.stages publish
      deps:
        - plan/experiments/${key}.json
        - plan/datasets/${item.dataset}/checks.json
        - plan/datasets/${item.dataset}/split.json
        - data/${item.dataset}/provenance.json
        - data/${item.dataset}/validated
        - data/${item.dataset}/signals
        - data/${item.dataset}/splits.parquet
        - data/${item.dataset}/windows
        - runs/${key}/trained
        - runs/${key}/predictions
        - runs/${key}/evaluation
        - medts/stages/publish.py
        - medts/stages/selection.py
        - medts/bundle.py
        - medts/confusion.py
        - medts/registry/card.md
        - medts/registry/card.py
        - medts/registry/chain.py
        - medts/registry/code.py
        - medts/registry/network_source.py
        - medts/registry/networks.py
        - medts/registry/promotion.py
        - medts/registry/subjects.py
        # The manifest records the hash of each of these.
        - medts/datasets
        - medts/signals
        - medts/stages/windows.py
        - medts/models
        - medts/training
        - medts/stages/train.py
        - medts/evaluation
      outs:
        - models/${key}: {persist: true}
        - runs/${key}/manifest.json: {persist: true}
        - runs/${key}/subjects.parquet: {persist: true}

  report:
    cmd: python -m medts.stages report
    deps:
      - plan
      - data
      - runs
      - medts/stages/report.py
      - medts/reports
      - medts/signals/channels.py
      - medts/signals/waves.py
      - medts/registry/chain.py
      - medts/bundle.py
      - medts/evaluation
    outs:
      - reports/index.html: {persist: true}
    metrics:
      - reports/metrics.json: {persist: true, cache: false}
    plots:
      - reports/curves: {persist: true, x: epoch, y: validation_score}
