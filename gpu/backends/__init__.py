"""Where the adds happen: a real GPU, or a NumPy model of one."""
