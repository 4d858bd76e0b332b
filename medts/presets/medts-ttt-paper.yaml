# MedTS-TTT's Table 1 and its three ablations: 13 models, four datasets and five seeds, which is 260 training runs.
# To add a dataset or an experiment, edit this file alone. docs/parameters.md lists every key.
#
# A model's default recipe is its protocol's: Adam at 1e-4, gradients clipped at 4, up to 100 epochs with a patience
# of 10, and weight averaging for Medformer alone. The batch size is the dataset's. MedGNN keeps its authors' recipe
# on all four: batches of 64, and up to 10 epochs with a patience of 3. `precision: auto` trains faster where the
# hardware has bfloat16. docs/baselines.md has the details.

mirror: null

datasets:
  apava: {source: apava, benchmark: true}
  adftd: {source: adftd, benchmark: true}
  ptb: {source: ptb, benchmark: true}
  ptbxl: {source: ptbxl, benchmark: true}

experiments:
  apava_medts_ttt: &apava
    dataset: apava
    model: medts_ttt
    seeds: &seeds [41, 42, 43, 44, 45]
    training: {batch_size: 32, precision: float32}
  apava_without_clsa: {<<: *apava, model_options: {mixer: none}}
  apava_without_gating: {<<: *apava, model_options: {gated: false}}
  apava_vanilla_ttt: {<<: *apava, model_options: {mixer: vanilla}}
  apava_autoformer: {<<: *apava, model: autoformer}
  apava_crossformer: {<<: *apava, model: crossformer}
  apava_fedformer: {<<: *apava, model: fedformer}
  apava_informer: {<<: *apava, model: informer}
  apava_itransformer: {<<: *apava, model: itransformer}
  apava_patchtst: {<<: *apava, model: patchtst}
  apava_transformer: {<<: *apava, model: transformer}
  apava_medformer: {<<: *apava, model: medformer}
  apava_medgnn: {<<: *apava, model: medgnn, training: {batch_size: 64, precision: float32}}

  adftd_medts_ttt: &adftd
    dataset: adftd
    model: medts_ttt
    seeds: *seeds
    training: {batch_size: 128, precision: float32}
  adftd_without_clsa: {<<: *adftd, model_options: {mixer: none}}
  adftd_without_gating: {<<: *adftd, model_options: {gated: false}}
  adftd_vanilla_ttt: {<<: *adftd, model_options: {mixer: vanilla}}
  adftd_autoformer: {<<: *adftd, model: autoformer}
  adftd_crossformer: {<<: *adftd, model: crossformer}
  adftd_fedformer: {<<: *adftd, model: fedformer}
  adftd_informer: {<<: *adftd, model: informer}
  adftd_itransformer: {<<: *adftd, model: itransformer}
  adftd_patchtst: {<<: *adftd, model: patchtst}
  adftd_transformer: {<<: *adftd, model: transformer}
  adftd_medformer: {<<: *adftd, model: medformer}
  adftd_medgnn: {<<: *adftd, model: medgnn, training: {batch_size: 64, precision: float32}}

  ptb_medts_ttt: &ptb
    dataset: ptb
    model: medts_ttt
    seeds: *seeds
    training: {batch_size: 128, precision: float32}
  ptb_without_clsa: {<<: *ptb, model_options: {mixer: none}}
  ptb_without_gating: {<<: *ptb, model_options: {gated: false}}
  ptb_vanilla_ttt: {<<: *ptb, model_options: {mixer: vanilla}}
  ptb_autoformer: {<<: *ptb, model: autoformer}
  ptb_crossformer: {<<: *ptb, model: crossformer}
  ptb_fedformer: {<<: *ptb, model: fedformer}
  ptb_informer: {<<: *ptb, model: informer}
  ptb_itransformer: {<<: *ptb, model: itransformer}
  ptb_patchtst: {<<: *ptb, model: patchtst}
  ptb_transformer: {<<: *ptb, model: transformer}
  ptb_medformer: {<<: *ptb, model: medformer}
  ptb_medgnn: {<<: *ptb, model: medgnn, training: {batch_size: 64, precision: float32}}

  ptbxl_medts_ttt: &ptbxl
    dataset: ptbxl
    model: medts_ttt
    seeds: *seeds
    training: {batch_size: 256, precision: float32}
  ptbxl_without_clsa: {<<: *ptbxl, model_options: {mixer: none}}
  ptbxl_without_gating: {<<: *ptbxl, model_options: {gated: false}}
  ptbxl_vanilla_ttt: {<<: *ptbxl, model_options: {mixer: vanilla}}
  ptbxl_autoformer: {<<: *ptbxl, model: autoformer}
  ptbxl_crossformer: {<<: *ptbxl, model: crossformer}
  ptbxl_fedformer: {<<: *ptbxl, model: fedformer}
  ptbxl_informer: {<<: *ptbxl, model: informer}
  ptbxl_itransformer: {<<: *ptbxl, model: itransformer}
  ptbxl_patchtst: {<<: *ptbxl, model: patchtst}
  ptbxl_transformer: {<<: *ptbxl, model: transformer}
  ptbxl_medformer: {<<: *ptbxl, model: medformer}
  ptbxl_medgnn: {<<: *ptbxl, model: medgnn, training: {batch_size: 64, precision: float32}}
