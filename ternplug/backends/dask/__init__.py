"""Training and scoring on a Dask cluster, with the rows left on its workers."""
