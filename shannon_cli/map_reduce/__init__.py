"""Answering a prompt whose input exceeds the context window (`--split`)."""
