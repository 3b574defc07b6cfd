"""Passes the host's log to the logger "ophost"."""

import logging

_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR)  # by OPH_LOG_ number


def log_line(level: int, message: str) -> None:
    logging.getLogger("ophost").log(_LEVELS[min(max(level, 0), len(_LEVELS) - 1)], "%s", message)
