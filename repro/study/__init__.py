"""A study: its file, its plan, its runs, and the tests of what they chose."""
