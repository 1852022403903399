"""The demo: a whole study on real weather, with the files that it needs."""
