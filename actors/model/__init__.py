"""What the runtime knows about language models."""
