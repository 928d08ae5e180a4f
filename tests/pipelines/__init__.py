"""Many losses at once: by group, in batches and with Dask."""
