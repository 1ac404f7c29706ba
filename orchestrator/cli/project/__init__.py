"""From a project's files and the command line to an app."""
