"""Random chats, with compaction, middleware and conditions. docs/simulation.md describes them."""
