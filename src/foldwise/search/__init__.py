"""Column profiling, and the steps that choose other steps."""
