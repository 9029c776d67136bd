"""A study's runs on an existing Ray cluster. Only `connect` and `executor` import Ray."""
