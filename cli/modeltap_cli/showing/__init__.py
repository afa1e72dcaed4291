"""How the commands print what they have found. Nothing here asks the collector."""
