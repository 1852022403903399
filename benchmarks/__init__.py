"""Side-by-side timings and simulations, all on synthetic data."""
