"""What each kind of call does once it has been admitted."""
