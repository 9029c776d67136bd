"""Hand-built harnesses. Each runs alone in a confined process, so each carries its own helpers."""
