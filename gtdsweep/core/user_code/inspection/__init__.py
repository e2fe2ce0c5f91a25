"""Looking into a user's code: the functions, values and files that it reaches."""
