"""The benchmark suites, one file for each area."""
