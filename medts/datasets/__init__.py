"""Dataset sources, validation, splits and the signal and window stores."""
