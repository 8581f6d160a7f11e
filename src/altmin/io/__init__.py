"""Tables in and out, labels, and archives of arrays."""
