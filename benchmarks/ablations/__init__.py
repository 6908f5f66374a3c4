"""The papers' claims, rerun at small scale."""
