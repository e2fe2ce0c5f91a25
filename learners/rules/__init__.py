"""The built-in rules, a file for each family. docs/learners.md has their equations."""
