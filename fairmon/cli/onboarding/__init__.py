"""First use: propose a configuration from files, and check one without running it."""
