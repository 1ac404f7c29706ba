"""Running a command in bubblewrap: what it sees, what it may change, and what is undone afterwards."""
