"""Facts, claims, and the counts that each actor keeps."""
