"""Facts, claims, and the count of independent support."""
