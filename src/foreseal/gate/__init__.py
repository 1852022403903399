"""Every step that writes to the log or hands over outcomes."""
