"""Sources of rows: arrays, files, blocks and Dask collections."""
