"""Downloads, checksum verification and archive access."""
