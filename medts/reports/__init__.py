"""The offline HTML report, and the metrics and plot files for DVC."""
