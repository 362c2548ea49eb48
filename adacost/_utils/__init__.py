"""What every layer may use: validation, threads, the numba decorator, pickling."""
