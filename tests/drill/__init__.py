"""The deploy drill: real processes are stopped, killed, edited and cut off from their store."""
