"""How often the guard against untrusted text asks a person, on tasks in which nothing is amiss."""
