"""Where the rows of a fit are kept: in this process, or on the workers of a Dask cluster."""
