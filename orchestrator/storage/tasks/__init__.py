"""What every back end for served tasks provides and shares."""
