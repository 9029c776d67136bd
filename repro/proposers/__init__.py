"""Proposers write harnesses. `base` has their contract, and `choose` finds one by name."""
