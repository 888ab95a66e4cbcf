"""Wire protocol without I/O: encodes requests as bytes and decodes bytes into events."""
