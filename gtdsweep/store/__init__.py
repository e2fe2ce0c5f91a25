"""The record: Parquet files that the driver alone writes. docs/store.md gives the format."""
