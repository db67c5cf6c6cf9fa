"""Memory budgets, resumable stages and Dask clusters."""
