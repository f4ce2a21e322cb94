"""Everything that changes memories: saving, embedding, forgetting, sharing and erasing."""
