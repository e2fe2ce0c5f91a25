"""Loading, running, copying and looking into a user's code."""
