"""From input text to a `Request`: templates, schemas, output validators and conversation turns."""
