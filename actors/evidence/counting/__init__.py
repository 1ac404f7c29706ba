"""The count of independent support. It depends only on the claims that it is given."""
