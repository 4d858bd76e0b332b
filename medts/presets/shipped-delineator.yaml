# Rebuilds the delineator that ships with medts. It trains on unflattened signals from LUDB and QTDB.
# LUDB's subjects are split as in the SemiSegECG benchmark. docs/parameters.md lists every key.

mirror: null

datasets:
  ludb_qtdb:
    source: {name: combined, parts: [{name: ludb, benchmark_cohort: true}, qtdb]}
    split:
      method: listed
      subjects:
        validation: [
          ludb/4, ludb/6, ludb/14, ludb/22, ludb/41, ludb/51, ludb/60, ludb/61, ludb/65, ludb/70, ludb/74, ludb/80,
          ludb/81, ludb/84, ludb/85, ludb/89, ludb/90, ludb/92, ludb/93, ludb/94, ludb/98, ludb/99, ludb/104,
          ludb/111, ludb/117, ludb/126, ludb/128, ludb/147, ludb/159, ludb/160, ludb/168, ludb/169, ludb/170,
          ludb/171, ludb/173, ludb/187, ludb/190, ludb/192, ludb/194, ludb/198, qtdb/sel102, qtdb/sel16420,
          qtdb/sel232, qtdb/sel36, qtdb/sel49, qtdb/sel873, qtdb/sele0124, qtdb/sele0509
        ]
        test: [
          ludb/7, ludb/16, ludb/24, ludb/29, ludb/31, ludb/36, ludb/43, ludb/44, ludb/46, ludb/56, ludb/67, ludb/69,
          ludb/77, ludb/82, ludb/86, ludb/97, ludb/102, ludb/103, ludb/105, ludb/107, ludb/109, ludb/113, ludb/115,
          ludb/116, ludb/130, ludb/132, ludb/135, ludb/139, ludb/141, ludb/145, ludb/150, ludb/151, ludb/152,
          ludb/153, ludb/172, ludb/174, ludb/177, ludb/179, ludb/184, ludb/186, qtdb/sel104, qtdb/sel123,
          qtdb/sel16265, qtdb/sel16483, qtdb/sel17152, qtdb/sel223, qtdb/sel30, qtdb/sel307, qtdb/sel33, qtdb/sel37,
          qtdb/sel42, qtdb/sel46, qtdb/sel51, qtdb/sel811, qtdb/sel853, qtdb/sel883, qtdb/sele0110, qtdb/sele0116,
          qtdb/sele0129, qtdb/sele0210, qtdb/sele0406, qtdb/sele0604, qtdb/sele0612
        ]

experiments:
  delineator:
    dataset: ludb_qtdb
    model: compact_delineator
    model_options: {widths: [24, 32, 48, 80, 96], dilations: [2, 5], dropout: 0.2, compressed: true}
    training: {augmentation: robust_ecg, epochs: 6, steps_per_epoch: 3000, batch_size: 32, weight_decay: 0.1}
