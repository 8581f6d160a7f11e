"""Users' own problems, on the loop that every family uses."""
