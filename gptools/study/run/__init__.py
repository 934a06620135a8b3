"""Run the notebooks through papermill, within the memory, here or on a cluster."""
