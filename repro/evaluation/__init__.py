"""Runs a harness, confined, on examples. Labels, graders and the meter stay on this side of the pipe."""
