"""The histogram tree engine. It knows row weights, and nothing of costs.

Kernels index with unsigned integers in their inner loops, which spares numba's check
for negative indices and lets the compiler use vector instructions.
"""
