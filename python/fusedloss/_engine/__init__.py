"""Pairs up a call's arrays and runs the kernels on them. Nothing else calls the extension."""
