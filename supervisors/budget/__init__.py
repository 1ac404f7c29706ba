"""What a call may spend: calls, tokens, cost, concurrency and time."""
