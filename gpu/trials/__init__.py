"""A workload set up for one request on one back end."""
