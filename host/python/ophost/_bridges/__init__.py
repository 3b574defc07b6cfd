"""The Python side of the bridges: what they share, and a subpackage for each framework."""
