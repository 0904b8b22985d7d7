"""What a release promises to keep working."""
