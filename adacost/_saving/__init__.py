"""What is saved: records as builtins, format numbers, and migrations."""
