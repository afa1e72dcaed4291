"""Input shift: the mix of categories, new topics, and the distance from a reference set."""
