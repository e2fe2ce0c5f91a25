"""MLflow as a view of the store. Only `backends` and `jobs` import it, so the driver never does."""
