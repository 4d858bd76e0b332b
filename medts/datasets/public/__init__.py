"""The public datasets of the Medformer and SemiSegECG benchmarks, one module each."""
