"""The kernels and the driver. These need only NumPy, pytest, mpmath and Hypothesis."""
