"""Apply trained models to raw recordings."""
