"""What runs a Program: batches, single rows, streams, Spark and SQL."""
