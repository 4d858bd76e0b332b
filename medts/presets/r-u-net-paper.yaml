# "Decoder Design Matters for ECG Delineation": R-U-Net's 16 in-domain settings, its cross-domain setting and both
# ablations, with three seeds each. It takes a GPU. docs/papers.md describes the protocol.

mirror: null

datasets:
  ludb: {source: ludb, benchmark: true}
  qtdb: {source: {name: semisegecg, subset: qtdb}, benchmark: true}
  isp: {source: {name: semisegecg, subset: isp}, benchmark: true}
  zhejiang: {source: {name: semisegecg, subset: zhejiang}, benchmark: true}
  merged: {source: {name: semisegecg, subset: merged}, benchmark: true}

experiments:
  # In-domain: R-U-Net with the boundary-aware Mean Teacher.
  ludb_1over16: &r_u_net
    {dataset: ludb, labelled: 1/16, model: r_u_net, method: boundary_mean_teacher, seeds: [0, 1, 2]}
  ludb_1over8: {<<: *r_u_net, dataset: ludb, labelled: 1/8}
  ludb_1over4: {<<: *r_u_net, dataset: ludb, labelled: 1/4}
  ludb_1over2: {<<: *r_u_net, dataset: ludb, labelled: 1/2}
  qtdb_1over16: {<<: *r_u_net, dataset: qtdb, labelled: 1/16}
  qtdb_1over8: {<<: *r_u_net, dataset: qtdb, labelled: 1/8}
  qtdb_1over4: {<<: *r_u_net, dataset: qtdb, labelled: 1/4}
  qtdb_1over2: {<<: *r_u_net, dataset: qtdb, labelled: 1/2}
  isp_1over16: {<<: *r_u_net, dataset: isp, labelled: 1/16}
  isp_1over8: {<<: *r_u_net, dataset: isp, labelled: 1/8}
  isp_1over4: {<<: *r_u_net, dataset: isp, labelled: 1/4}
  isp_1over2: {<<: *r_u_net, dataset: isp, labelled: 1/2}
  zhejiang_1over16: {<<: *r_u_net, dataset: zhejiang, labelled: 1/16}
  zhejiang_1over8: {<<: *r_u_net, dataset: zhejiang, labelled: 1/8}
  zhejiang_1over4: {<<: *r_u_net, dataset: zhejiang, labelled: 1/4}
  zhejiang_1over2: {<<: *r_u_net, dataset: zhejiang, labelled: 1/2}

  # Cross-domain: every label of the four sets, with PTB-XL as the unlabelled pool.
  cross_domain: {<<: *r_u_net, dataset: merged, labelled: 1, pool: unannotated}

  # The decoders, on LUDB at 1/16.
  decoder_u_net: &supervised {<<: *r_u_net, method: supervised}
  decoder_no_skips: {<<: *supervised, model_options: {skips: false}}
  decoder_fcn: {<<: *supervised, model: resnet18_fcn}
  decoder_wide_fcn: {<<: *supervised, model: resnet18_wide_fcn}

  # The methods, on LUDB at 1/16.
  method_fixmatch: {<<: *r_u_net, method: fixmatch}
  method_mean_teacher: {<<: *r_u_net, method: mean_teacher}

  # The control that the papers lack. Their supervised runs pass once over the labels in an epoch, and the others once
  # over the whole training set. These supervised runs take as many steps as the others.
  control_ludb_1over16: &ludb {<<: *supervised, dataset: ludb, training: {steps_per_epoch: 89}}
  control_ludb_1over8: {<<: *ludb, labelled: 1/8}
  control_ludb_1over4: {<<: *ludb, labelled: 1/4}
  control_ludb_1over2: {<<: *ludb, labelled: 1/2}
  control_qtdb_1over16: &qtdb {<<: *supervised, dataset: qtdb, training: {steps_per_epoch: 26}}
  control_qtdb_1over8: {<<: *qtdb, labelled: 1/8}
  control_qtdb_1over4: {<<: *qtdb, labelled: 1/4}
  control_qtdb_1over2: {<<: *qtdb, labelled: 1/2}
  control_isp_1over16: &isp {<<: *supervised, dataset: isp, training: {steps_per_epoch: 237}}
  control_isp_1over8: {<<: *isp, labelled: 1/8}
  control_isp_1over4: {<<: *isp, labelled: 1/4}
  control_isp_1over2: {<<: *isp, labelled: 1/2}
  control_zhejiang_1over16: &zhejiang {<<: *supervised, dataset: zhejiang, training: {steps_per_epoch: 150}}
  control_zhejiang_1over8: {<<: *zhejiang, labelled: 1/8}
  control_zhejiang_1over4: {<<: *zhejiang, labelled: 1/4}
  control_zhejiang_1over2: {<<: *zhejiang, labelled: 1/2}
