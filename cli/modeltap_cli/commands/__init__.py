"""One module for each command, or group of commands. main.py lists them."""
