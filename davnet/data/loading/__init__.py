"""Making training batches, in workers and reproducibly."""
