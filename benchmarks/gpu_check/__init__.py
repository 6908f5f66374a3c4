"""Everything that only a GPU can show, in one run. Without a GPU it rehearses on the CPU, at a small size."""
