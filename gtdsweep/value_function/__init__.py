"""A winner as a value function: fitting it, saving it as an MLflow model, and applying it to a file."""
