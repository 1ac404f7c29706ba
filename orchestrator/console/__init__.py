"""A store in a browser: an inbox of what waits for people, the runs, their costs, and conversations."""
