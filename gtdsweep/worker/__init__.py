"""One task to arrays: sample, learn, score. Nothing here knows of Ray or of the store."""
