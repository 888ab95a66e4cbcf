"""State that persists between runs: configuration, API keys, conversations and the log."""
