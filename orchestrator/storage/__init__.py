"""Where runs and served tasks are kept. Each back end is one folder, and one row in `backends`."""
