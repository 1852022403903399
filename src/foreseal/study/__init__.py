"""What a study is and where it stands: decisions without I/O."""
