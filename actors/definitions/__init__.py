"""What can be called: skills, Actors, tools and MiniAgents."""
