"""One module for each command. It is imported only when that command runs."""
