"""What every layer may use: validation, warnings, formatting, threads and kernels."""
