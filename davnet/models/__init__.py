"""The detector, its config, its files, and weights from other libraries."""
