"""`python -m ophost`, for when the command's folder is not on the path."""

from _ophost_command import main

main()
