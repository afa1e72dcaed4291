"""`modeltap demo`: a made-up shop's traffic, through the real product."""
