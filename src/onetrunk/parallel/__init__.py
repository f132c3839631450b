"""Run and cancel tasks on threads, processes or a Dask cluster."""
