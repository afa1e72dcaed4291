"""Records calls inside the application. `modeltap` itself exports the public names."""
