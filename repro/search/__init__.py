"""One run: what an optimizer can do, and the budget, journal and selection that hold it to the rules."""
