"""The Orchestrator, and how it starts and resumes runs."""
