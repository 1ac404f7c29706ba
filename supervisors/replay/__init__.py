"""Recording calls, and answering them from the record after a restart or a resume."""
