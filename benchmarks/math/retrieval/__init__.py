"""The corpus of solved problems: its sources, its index, and the searches that a harness can make."""
