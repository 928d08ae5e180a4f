"""Many losses in one read: by group, in batches, and stored."""
