"""Finding stored calls and showing them."""
