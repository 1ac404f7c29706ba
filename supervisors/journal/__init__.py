"""The record of a run: what is written, how, and how it is read back."""
