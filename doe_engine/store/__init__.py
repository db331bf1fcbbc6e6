"""Where runs are kept: in memory, or in zarr on disk."""
