"""From a study's files to a checked data set."""
