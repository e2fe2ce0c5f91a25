"""The driver: plan what is missing, have it run, and store what comes back."""
