"""Times Craton and its peers on the same files, and compares their answers."""
