"""Hosts, plugins and their ops, called on arrays."""
