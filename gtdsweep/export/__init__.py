"""What leaves this machine: a sweep's export, and its text without passwords."""
