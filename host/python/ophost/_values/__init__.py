"""Errors, types, arrays and checks of arguments. Nothing here knows of a host."""
